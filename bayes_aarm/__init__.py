"""Bayesian inference for cognitive models. docs/reference/api.md describes every name here.

`__init__.pyi` lists the names. Each loads on first use, so that an import costs next to nothing.
"""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("bayes-aarm")
