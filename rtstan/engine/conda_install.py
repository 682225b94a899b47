"""Install a package from conda-forge: `python conda_install.py SPEC PREFIX`.

This runs as a process of its own, because rattler works in threads that an exception does not
stop. The packages are unpacked in the current folder and linked into PREFIX.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=Path.cwd() / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=Path.cwd() / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no narrower base
        sys.exit(f"{type(error).__name__}: {error}")
