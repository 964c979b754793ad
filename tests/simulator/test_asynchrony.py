"""Each check on mbarriers, tensor copies and wgmma catches its planted fault."""

import numpy as np
import pytest
from cuda_simulator import DriverError, Simulator

# The second warpgroup copies a 64 x 64 tile twice into one stage. The first multiplies it by its transpose.
PIPELINE = """\
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 stage[];
.visible .entry probe(.param .u64 output, .param .align 64 .b8 map[128]) {
  .reg .pred %p<4>; .reg .b32 %t, %turn, %r<4>; .reg .f32 %f<4>; .reg .b64 %map, %tile, %out;
  mov.u32 %t, %tid.x; mov.u32 %turn, 0; mov.u32 %r0, stage;
  setp.eq.u32 %p0, %t, 0;
  @%p0 mbarrier.init.shared::cta.b64 [stage+8192], 1;
  @%p0 mbarrier.init.shared::cta.b64 [stage+8200], 128;
  bar.sync 0;
  setp.lt.u32 %p1, %t, 128;
  @%p1 bra CONSUMER;
  setmaxnreg.dec.sync.aligned.u32 40;
  setp.ne.u32 %p0, %t, 128;
  @%p0 ret;
  mov.u64 %map, map; cvta.param.u64 %map, %map;
PRODUCE:
  xor.b32 %r1, %turn, 1;
  { waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+8200], %r1; @!%p2 bra waiting; }
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [stage+8192], 8192;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r0+0], [%map, {0, %turn}], [stage+8192];
  add.u32 %turn, %turn, 1; setp.lt.u32 %p0, %turn, 2;
  @%p0 bra PRODUCE;
  ret;
CONSUMER:
  setmaxnreg.inc.sync.aligned.u32 232;
  mov.f32 %f0, 0f00000000; mov.f32 %f1, %f0; mov.f32 %f2, %f0; mov.f32 %f3, %f0;
  shr.u32 %r0, %r0, 4; cvt.u64.u32 %tile, %r0; or.b64 %tile, %tile, 0x4000004000010000;
CONSUME:
  { waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+8192], %turn; @!%p2 bra waiting; } // full
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %tile, %tile, 1, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  mbarrier.arrive.shared::cta.b64 _, [stage+8200];
  add.u32 %turn, %turn, 1; setp.lt.u32 %p0, %turn, 2;
  @%p0 bra CONSUME;
  ld.param.u64 %out, [output]; mad.wide.u32 %out, %t, 4, %out;
  st.global.f32 [%out], %f0;
}
"""
MATRIX = np.random.default_rng(0).integers(-4, 5, (64, 64)).astype(np.float16)
FREE = "mbarrier.arrive.shared::cta.b64 _, [stage+8200];"
WAIT = "wgmma.wait_group.sync.aligned 0;"
FENCE = "wgmma.fence.sync.aligned;"
FULL = "{ waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+8192], %turn; @!%p2 bra waiting; }"
EMPTY = "{ waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+8200], %r1; @!%p2 bra waiting; }"
# Each warp stores to a row that only it reads.
REWRITE = "shr.u32 %r2, %t, 5; mad.lo.u32 %r2, %r2, 2048, stage; @%p1 st.shared.u32 [%r2+1024], 0;"
SYNC = "bar.warp.sync -1;"


@pytest.fixture
def hopper():
    with Simulator(capability=90) as simulator:
        yield simulator


def run(gpu, ptx):
    tensor_map = gpu.tensor_map(gpu.upload(MATRIX), MATRIX.shape, 2, (64, 64), swizzle=3)
    output = gpu.allocate(512)
    gpu.launch(gpu.load(ptx, "probe"), (2,), (256,), [output, tensor_map], shared=8208)
    return gpu.download(output, 128, np.float32)


def test_a_sound_pipeline_gives_the_product(hopper):
    tiles = [MATRIX[:, :16].astype(np.float32), np.pad(MATRIX[1:, :16], ((0, 1), (0, 0))).astype(np.float32)]
    expected = sum(tile @ tile[:8].T for tile in tiles)
    np.testing.assert_array_equal(
        run(hopper, PIPELINE), expected.reshape(4, 2, 8, 4, 2)[:, 0, :, :, 0].ravel()
    )
    counts = hopper.counts()[-1]
    assert (counts["warpgroup_products"], counts["tensor_copies"]) == (2 * 2 * 4, 2 * 2)


FAULTS = {
    "no wait for the copy": (FULL, "", "wgmma reads unwritten"),
    "wait for the wrong phase": ("[stage+8192], %turn;", "[stage+8192], 1;", "wgmma reads unwritten"),
    "no wait for the stage": (EMPTY, "", "more arrivals than"),
    "stage freed while it is read": (WAIT + "\n  " + FREE, FREE + WAIT, "after a wgmma of warp"),
    "group left in flight": (WAIT, "wgmma.wait_group.sync.aligned 1;", "may be reading it"),
    "too few arrivals": ("[stage+8200], 128;", "[stage+8200], 129;", "deadlock"),
    "too many bytes expected": ("], 8192;", "], 8208;", "deadlock"),
    "barrier never initialized": (
        "@%p0 mbarrier.init.shared::cta.b64 [stage+8200], 128;",
        "",
        "no initialized",
    ),
    "barrier used too early": ("bar.sync 0;", "", "no barrier since it was written"),
    "no wgmma.fence": (FENCE, "", "no wgmma.fence"),
    "no proxy fence": (FENCE, REWRITE + SYNC + FENCE, "fence.proxy.async"),
    "target not aligned": ("[%r0+0]", "[%r0+128]", "aligned to 1024"),
    "not a tensor map": ("cvta.param.u64 %map, %map;", "", "not that of a tensor map"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(hopper, capfd, name):
    right, wrong, cause = FAULTS[name]
    assert PIPELINE.count(right) == 1
    with pytest.raises(DriverError):
        run(hopper, PIPELINE.replace(right, wrong))
    assert cause in capfd.readouterr().err


def test_a_proxy_fence_makes_a_store_visible(hopper):
    result = run(hopper, PIPELINE.replace(FENCE, REWRITE + SYNC + "fence.proxy.async.shared::cta;" + FENCE))
    assert np.isfinite(result).all()


def test_an_accumulator_is_nan_before_its_wait(hopper):
    assert np.isnan(run(hopper, PIPELINE.replace(WAIT, "add.f32 %f0, %f0, 0f00000000;" + WAIT))).all()


@pytest.mark.parametrize("capability", [80, 100])
def test_sm_90a_loads_on_capability_9_alone(capability):
    with Simulator(capability) as gpu, pytest.raises(DriverError, match="INVALID_PTX"):
        gpu.load(PIPELINE, "probe")


@pytest.mark.parametrize(
    ("offset", "shape", "box", "swizzle", "cause"),
    [
        (8, (64, 64), (64, 64), 3, "address must be a multiple of 16"),
        (0, (64, 60), (64, 64), 3, "stride must be a multiple of 16"),
        (0, (0, 64), (64, 64), 3, "dimension must lie between"),
        (0, (64, 64), (257, 64), 3, "between 1 and 256"),
        (0, (64, 64), (64, 4), 0, "multiple of 16 bytes"),
        (0, (64, 64), (64, 64), 2, "wider than the swizzle"),
        (0, (1, 1, 1, 1, 64, 64), (1, 1, 1, 1, 64, 64), 3, "rank must lie between"),
    ],
)
def test_a_tensor_map_keeps_the_rules(hopper, capfd, offset, shape, box, swizzle, cause):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        hopper.tensor_map(hopper.upload(MATRIX) + offset, shape, 2, box, swizzle)
    assert cause in capfd.readouterr().err
