"""Kunkel et al.'s two-stage, empirical-Bayes prior on slow contaminants."""

from rtstan.lazy import submodules

__getattr__ = submodules(__name__)
