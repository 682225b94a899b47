"""Turning a fit in format 2 into format 3, whose settings say more."""

import copy
import dataclasses

from rtstan.storage import Contents


def from_format_2(contents: Contents) -> Contents:
    """All coefficients had independent priors, and the lapses' accuracy could be below chance."""
    settings = copy.deepcopy(contents.attributes["settings"])
    for atoms in settings.get("coding", {}).values():
        for learned in atoms.values():
            if "contrasts" in learned or "knots" in learned:
                learned["level_correlation"] = 0.0
    if "noise_sd" in settings:  # an exact decomposition, whose tails had one length for any task
        settings["tail_scale"] = 1.0
    if "mixture" in settings:
        settings["mixture"]["above_chance"] = False
    return dataclasses.replace(
        contents,
        attributes=contents.attributes | {"settings": settings},
        stages={name: from_format_2(stage) for name, stage in contents.stages.items()},
    )
