"""A sampler for people whose parameters are drawn from a normal group. It knows no model."""

from samplers.hierarchy.hyperpriors import Hyperprior
from samplers.hierarchy.sampler import Hierarchical
from samplers.hierarchy.target import Hierarchy, Likelihoods

__all__ = ["Hierarchical", "Hierarchy", "Hyperprior", "Likelihoods"]
