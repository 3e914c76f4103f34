"""Each rival's `learn` for SIMD lanes, one learner in each. They are tested against it."""
