"""The race under a repeating stimulus sequence, after Kunkel et al. (2019)."""
