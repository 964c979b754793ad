"""Each check on clusters, multicast and tensor stores catches its planted fault."""

import numpy as np
import pytest
from cuda_simulator import DriverError, Simulator

PUBLISH = "fence.mbarrier_init.release.cluster;"
MEET = "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
AWAIT_FREE = (
    "{ waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+4104], %r1; @!%p2 bra waiting; }"
)
AWAIT_LAST = "{ waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+4104], 1; @!%p2 bra waiting; }"
FREE = "@%p1 mbarrier.arrive.shared::cluster.b64 _, [%peer];"
FENCE = "fence.proxy.async.shared::cta;"
SYNC = "bar.warp.sync -1; // written"
COMMIT = "@%p0 cp.async.bulk.commit_group;"
DRAIN = "@%p0 cp.async.bulk.wait_group.read 0;"
RESYNC = "bar.warp.sync -1; // drained"

# In each of two turns, each block of a pair fetches half of 32 rows for both, and stores all of them plus one.
EXCHANGE = f"""\
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 stage[];
.visible .entry probe(.param .align 64 .b8 source[128], .param .align 64 .b8 target[128])
.explicitcluster
.reqnctapercluster 2
{{
  .reg .pred %p<4>; .reg .b16 %both; .reg .b32 %t, %turn, %rank, %peer, %own, %r<8>; .reg .b64 %from, %to;
  mov.u32 %t, %tid.x; mov.u32 %turn, 0; mov.u32 %r0, stage; mov.u32 %rank, %cluster_ctarank; mov.b16 %both, 3;
  mov.u64 %from, source; cvta.param.u64 %from, %from; mov.u64 %to, target; cvta.param.u64 %to, %to;
  setp.eq.u32 %p0, %t, 0; setp.lt.u32 %p1, %t, 2; mad.lo.u32 %own, %t, 16, %r0;
  @%p0 mbarrier.init.shared::cta.b64 [stage+4096], 1;
  @%p0 mbarrier.init.shared::cta.b64 [stage+4104], 2;
  {PUBLISH}
  {MEET}
  add.u32 %r1, %r0, 4104; mapa.shared::cluster.u32 %peer, %r1, %t;
TURN:
  xor.b32 %r1, %turn, 1;
  {AWAIT_FREE}
  @%p0 mbarrier.arrive.expect_tx.shared::cta.b64 _, [stage+4096], 512;
  mad.lo.u32 %r2, %rank, 256, %r0; shl.b32 %r3, %turn, 5; mad.lo.u32 %r4, %rank, 16, %r3;
  @%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
    [%r2], [%from, {{0, %r4}}], [stage+4096], %both;
  {{ waiting: mbarrier.try_wait.parity.shared::cta.b64 %p2, [stage+4096], %turn; @!%p2 bra waiting; }}
  ld.shared.v4.u32 {{%r4, %r5, %r6, %r7}}, [%own]; add.u32 %r4, %r4, 1;
  bar.warp.sync -1;
  {FREE}
  st.shared.v4.u32 [%own+1024], {{%r4, %r5, %r6, %r7}};
  {FENCE}
  {SYNC}
  mad.lo.u32 %r3, %rank, 64, %r3;
  @%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%to, {{0, %r3}}], [%r0+1024];
  {COMMIT}
  {DRAIN}
  {RESYNC}
  add.u32 %turn, %turn, 1; setp.lt.u32 %p3, %turn, 2;
  @%p3 bra TURN;
  {AWAIT_LAST}
}}
"""
ROWS = np.arange(256, dtype=np.uint32).reshape(64, 4)


@pytest.fixture
def hopper():
    with Simulator(capability=90) as simulator:
        yield simulator


def run(gpu, ptx, blocks=2):
    output = gpu.allocate(2 * ROWS.nbytes)
    maps = [
        gpu.tensor_map(gpu.upload(ROWS), (64, 4), 4, (16, 4)),
        gpu.tensor_map(output, (128, 4), 4, (32, 4)),
    ]
    gpu.launch(gpu.load(ptx, "probe"), (blocks,), (32,), maps, shared=4112)
    return gpu.download(output, (2, 64, 4), np.uint32)


def test_both_blocks_get_both_halves(hopper):
    np.testing.assert_array_equal(run(hopper, EXCHANGE), [ROWS + np.array([1, 0, 0, 0])] * 2)
    assert hopper.counts()[-1]["global_sectors"] == 3 * len(ROWS)


FAULTS = {
    "barriers not published": (PUBLISH, "", "no fence.mbarrier_init"),
    "no barrier of the cluster": (MEET, "bar.sync 0;", "no initialized mbarrier"),
    "stage refilled before the other block has read it": (AWAIT_FREE, "", "by another block"),
    "stage freed in one block only": (FREE, FREE.replace("p1", "p0"), "deadlock"),
    "arrival outside the cluster": (FREE, FREE.removeprefix("@%p1"), "no block of rank 2"),
    "multicast outside the cluster": ("%both, 3;", "%both, 7;", "no block of rank 2"),
    "exit before the last arrival": (AWAIT_LAST, "", "may have ended before this arrival"),
    "one block leaves out a barrier": (
        AWAIT_LAST,
        f"setp.eq.u32 %p3, %rank, 0; @%p3 ret; {MEET}",
        "exits without",
    ),
    "store without a proxy fence": (FENCE, "", "tensor store reads a write that no barrier and fence"),
    "store of other lanes' writes": (SYNC, "", "another lane's write"),
    "store never committed": (COMMIT, "", "tensor store of warp 0 may be reading"),
    "store left in flight": (
        DRAIN,
        DRAIN.replace("read 0", "read 1"),
        "tensor store of warp 0 may be reading",
    ),
    "store awaited by other lanes": (
        DRAIN,
        DRAIN.replace("@", "@!"),
        "tensor store of warp 0 may be reading",
    ),
    "exit during a store": (
        DRAIN,
        f"setp.eq.u32 %p3, %turn, 0; {DRAIN.replace('p0', 'p3')}",
        "before this store",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(hopper, capfd, name):
    right, wrong, cause = FAULTS[name]
    assert EXCHANGE.count(right) == 1
    with pytest.raises(DriverError):
        run(hopper, EXCHANGE.replace(right, wrong))
    assert cause in capfd.readouterr().err


def test_a_grid_is_a_whole_number_of_clusters(hopper, capfd):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        run(hopper, EXCHANGE, blocks=3)
    assert "whole number of clusters" in capfd.readouterr().err
