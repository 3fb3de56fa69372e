import pytest

from verify.cuda.device import Unavailable
from verify.cuda.driver import open_device
from verify.cuda.nvcc import Nvcc


def pytest_configure(config):
    config.addinivalue_line("markers", "device: needs an NVIDIA GPU, pycuda and nvcc")


@pytest.fixture(scope="module")
def gpu():
    """Unlike a missing compiler, a missing GPU is a skip in CI too."""
    try:
        Nvcc()
        with open_device() as device:
            yield device
    except Unavailable as error:
        pytest.skip(f"no GPU to run on: {error}")
