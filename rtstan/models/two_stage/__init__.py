"""Kunkel et al.'s two-stage, empirical-Bayes prior on slow contaminants."""
