"""Simulating from parameter values that the user chooses."""
