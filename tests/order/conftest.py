import multiprocessing

import pytest


@pytest.fixture(autouse=True)
def use_fork_by_default():
    """These tests start hundreds of workers, and a forked one need not import the test's module."""
    previous_method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(previous_method, force=True)
