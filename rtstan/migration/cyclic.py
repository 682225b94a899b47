"""`CyclicRace` in format 1. Its arguments and the names of its draws are unchanged."""

from rtstan.migration import release
from rtstan.storage import Contents


def upgrade(contents: Contents) -> Contents:
    """Only the mixture had defaults: the arguments give the design, and the paper the hierarchy."""
    mixture, priors = release.mixture(contents.attributes["arguments"]["contaminants"], contents)
    return release.with_settings(contents, priors, mixture=mixture)
