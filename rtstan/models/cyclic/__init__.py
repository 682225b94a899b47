"""The race under a repeating stimulus sequence, after Kunkel et al. (2019)."""

from rtstan.lazy import submodules

__getattr__ = submodules(__name__)
