"""The families of choice and RT models, which all run on one hierarchical Stan program.

A family is stan/families/NAME.stan, a module NAME here that defines `FAMILY`, and a line in
`MODEL_NAMES`. This file imports none of them, so that `import rtstan` stays quick.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rtstan.families.base import Family

# Each family's NAME, which is also its `--model`, and its class's name. The first is the default.
MODEL_NAMES = {
    "race": "Race",
    "lognormal": "LogNormalRace",
    "diffusion": "Diffusion",
    "lba": "LBA",
}


def get_family(name: str) -> "Family":
    return importlib.import_module(f"{__name__}.{name}").FAMILY
