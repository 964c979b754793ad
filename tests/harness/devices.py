"""Which devices a test runs on."""

import pytest

from .command import DEVICE_KINDS

# For a test whose kernels take seconds to build for the other devices.
gpus_when_full = pytest.mark.parametrize(
    "device",
    [kind if kind == "cpu" else pytest.param(kind, marks=pytest.mark.full) for kind in DEVICE_KINDS],
    indirect=True,
)
