"""The simulations of the AARM paper's supplement."""
