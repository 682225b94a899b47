"""Bayesian response-time modelling on Stan."""
