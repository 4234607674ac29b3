import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data with known answers. It is not part of the project, so only CI insists on it."""
    if not PUBLIC_DATA.is_dir():
        (pytest.fail if os.environ.get("POSTERITY_SKIP_NOTHING") else pytest.skip)("the public data is absent")
    return PUBLIC_DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
