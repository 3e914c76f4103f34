"""What every sampler builds on: targets, draws, errors, Metropolis decisions and mixtures."""
