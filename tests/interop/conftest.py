import pytest
lazy from accelerate.state import PartialState


@pytest.fixture
def accelerate_state():
    yield PartialState(cpu=True)
    PartialState._reset_state()
