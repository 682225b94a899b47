"""Put the files from outside the package into a wheel. `rtstan/resources.py` finds them there."""

import os
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ResourcesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it reads the checkout, so copies would only go stale
            return
        for name in ("stan", "data"):
            build_data["force_include"][str(Path(self.root, name))] = f"rtstan/{name}"
        if precompiled := os.environ.get("RTSTAN_WHEEL_PRECOMPILED"):  # set by build_wheel.py
            build_data["force_include"][precompiled] = "rtstan/precompiled"
            build_data["tag"] = os.environ["RTSTAN_WHEEL_TAG"]
            build_data["pure_python"] = False
