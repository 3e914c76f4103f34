"""Many people in one hierarchical model, with the effects of conditions."""
