"""What every test shares: the public data sets, and property tests that repeat exactly."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "riata",
    derandomize=True,
    database=None,
    deadline=None,  # the first example may compile
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("riata")


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of public data sets beside the checkout, which most clones will not have."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder
