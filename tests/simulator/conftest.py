import pytest
from cuda_simulator import LIBRARY, Simulator


@pytest.fixture(autouse=True)
def built_simulator():
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")


@pytest.fixture
def gpu():
    with Simulator() as simulator:
        yield simulator
