"""The hierarchical race of Wald accumulators, for any design."""
