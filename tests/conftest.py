import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("rtstan", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("rtstan")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the project does not redistribute."""
    folder = os.environ.get("RTSTAN_DATA")
    if not folder:
        pytest.skip("RTSTAN_DATA is unset; docs/contributing.md says where the data come from")
    return Path(folder)


@pytest.fixture(scope="session")
def reference():
    """The folder of independently computed densities."""
    return Path(__file__).parent / "reference"
