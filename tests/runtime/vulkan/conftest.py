import pytest
from harness.vulkan_drivers import IMITATION, Imitation


@pytest.fixture
def imitation(compiler):
    if not (IMITATION / "libvulkan.so.1").exists():
        pytest.skip("the imitation is not built: it needs libvulkan1 and -DTW_TESTS=ON")
    return Imitation(compiler)
