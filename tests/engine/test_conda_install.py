"""The installer against the real rattler, which the pretend machine replaces."""

import asyncio
from unittest.mock import create_autospec

import rattler

from rtstan.engine import conda_install


def test_rattler_takes_the_installers_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("solve", "install"):  # which would download, and so keep only their signatures
        monkeypatch.setattr(rattler, name, create_autospec(getattr(rattler, name)))
    asyncio.run(conda_install.install("cmdstan=2.39", "prefix"))
    assert rattler.solve.await_args.args == (["conda-forge"], ["cmdstan=2.39"])
    assert rattler.install.await_args.args == (rattler.solve.return_value, "prefix")
