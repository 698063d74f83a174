import os

import pytest
from hypothesis import HealthCheck, settings

import dtypes as dt

# The same examples on every run. HYPOTHESIS_PROFILE=explore looks for new ones, at length.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("explore", settings.get_profile("repeatable"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "repeatable"))


@pytest.fixture
def set_threads():
    """`dt.set_num_threads`, undone after the test."""
    before = dt.get_num_threads()
    yield dt.set_num_threads
    dt.set_num_threads(before)
