"""Turning a fit that was saved in format 1 into format 2.

Format 1 stored a model's arguments and left the rest to the defaults of its release. Its priors,
contaminants and contrasts are written out here, and must never be replaced by today's. Centres and
knots are worked out again by the same rules; whoever changes a rule must write the old one out
here, or the fits in tests/saved will fail.
"""

import dataclasses
from collections.abc import Callable

import xarray as xr

from rtstan.migration import cyclic, decomposition, race
from rtstan.migration.columns import with_declared_columns
from rtstan.storage import Contents

# For each model, what gives its contents the `settings`, arguments and draws of format 2.
UPGRADES: dict[str, Callable[[Contents], Contents]] = {
    "Decomposition": decomposition.upgrade,
    "Race": race.upgrade,
    "CyclicRace": cyclic.upgrade,
}


def from_format_1(contents: Contents) -> Contents:
    """Format 1 kept neither the unconstrained draws nor the whitening, so those are empty."""
    upgraded = UPGRADES[contents.attributes["model"]](with_declared_columns(contents))
    return dataclasses.replace(
        upgraded,
        datasets=upgraded.datasets | {"unconstrained": xr.Dataset(), "whitening": xr.Dataset()},
        stages={name: from_format_1(stage) for name, stage in contents.stages.items()},
    )
