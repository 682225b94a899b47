"""The models: each builds Stan data, names its draws and simulates trials."""

from rtstan.lazy import submodules

__getattr__ = submodules(__name__)
