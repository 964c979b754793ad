"""Wraps a few lines of PTX into a kernel, and runs it."""

import numpy as np

TEMPLATE = """\
.version 8.0
.target sm_{target}
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry probe(.param .u64 input, .param .u64 output) {{
  .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>; .reg .b64 %d<8>;
  .reg .b32 %t, %tile, %own; .reg .b64 %input, %output, %in, %out;
  .shared .align 16 .b8 tile[4096];
  ld.param.u64 %input, [input]; ld.param.u64 %output, [output];
  mov.u32 %t, %tid.x; mov.u32 %tile, tile;
  mad.lo.u32 %own, %t, 4, %tile; mad.wide.u32 %in, %t, 4, %input; mad.wide.u32 %out, %t, 4, %output;
{body}
  ret;
}}
"""
FIRST_BODY_LINE = TEMPLATE.splitlines().index("{body}") + 1


def kernel(body, target=80):
    """%t is the thread, and %in, %out and %own are its word of the input, the output and %tile."""
    return TEMPLATE.format(body=body, target=target)


def run(gpu, body, threads=32, blocks=1, shared=0, data=None, output_bytes=4096):
    """Returns the output's address. By default the input is 1024 words that count from 0."""
    source = gpu.upload(np.arange(1024, dtype=np.uint32) if data is None else data)
    output = gpu.allocate(output_bytes)
    gpu.launch(
        gpu.load(kernel(body, gpu.capability), "probe"), (blocks,), (threads,), [source, output], shared
    )
    gpu.synchronize()
    return output


def results(gpu, body, threads=32, **options):
    """What each thread has left in %r0."""
    output = run(gpu, body + "\nst.global.u32 [%out], %r0;", threads, **options)
    return gpu.download(output, threads, np.uint32).tolist()
