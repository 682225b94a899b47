"""The model of a family: its class, and how it meets a set of trials."""
