"""A launch that starts early may touch computed memory only after griddepcontrol.wait."""

import numpy as np
import pytest
from cuda_simulator import DriverError, Simulator
from small_kernels import kernel

WAIT, READ, WRITE = "griddepcontrol.wait;", "ld.global.u32 %r0, [%in];", "st.global.u32 [%out], %r0;"


def run_second(gpu, body, reads_computed):
    constant, computed, output = gpu.upload(np.arange(32, dtype=np.uint32)), *map(gpu.allocate, (128, 128))
    gpu.launch(gpu.load(kernel(READ + WRITE, 90), "probe"), (1,), (32,), [constant, computed])
    arguments = [computed if reads_computed else constant, output]
    gpu.launch(gpu.load(kernel(body, 90), "probe"), (1,), (32,), arguments, starts_early=True)
    gpu.synchronize()
    return gpu.download(output, 32, np.uint32).tolist()


@pytest.mark.parametrize(
    ("body", "reads_computed"),
    [("prefetch.global.L2 [%in];" + WAIT + READ + WRITE, True), (READ + WAIT + WRITE, False)],
)
def test_sound_orders(body, reads_computed):
    with Simulator(capability=90) as gpu:
        assert run_second(gpu, body, reads_computed) == list(range(32))


@pytest.mark.parametrize(
    ("body", "reads_computed", "message"),
    [
        (READ + WAIT + WRITE, True, "a read of computed memory before"),
        (READ + WRITE + WAIT, False, "a write before"),
        ("setp.lt.u32 %p0, %t, 31; @%p0 " + WAIT + READ + WRITE, True, "thread (31,0,0)"),
        ("prefetch.global.L2 [%in+128];", False, "out-of-bounds prefetch"),
    ],
)
def test_planted_faults(capfd, body, reads_computed, message):
    with Simulator(capability=90) as gpu, pytest.raises(DriverError):
        run_second(gpu, body, reads_computed)
    assert message in capfd.readouterr().err
