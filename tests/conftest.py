import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


def require(present, what):
    """Skip a test for lack of something optional, except in CI, which skips nothing."""
    if not present:
        (pytest.fail if os.environ.get("POSTERITY_SKIP_NOTHING") else pytest.skip)(f"{what} is absent")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data with known answers. It is not part of the project, so only CI insists on it."""
    require(PUBLIC_DATA.is_dir(), "the public data")
    return PUBLIC_DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
