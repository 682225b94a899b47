"""Checks of a fit against its data. Tables come out; nothing here plots."""
