"""The models: each builds Stan data, names its draws and simulates trials."""
