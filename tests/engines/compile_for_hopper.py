"""Compile the kernel for sm_90 with no GPU, from the engine's own launches, and print what came out as JSON.

A program of its own, since Triton chooses between compiling and interpreting when it is imported.
"""

import json
import re
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from bpnn.engines.gpu import device, kernels
from bpnn.engines.gpu.task import GpuTask
from bpnn.engines.interface import Descent, Rows, Steps
from bpnn.nn import optimizers
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.nn.losses import Loss


class Hopper:
    """As much of Triton's driver as compiling asks for."""

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0


def kernels_of(hidden, output, loss, dtype, optimizer, *, units, rows, embeds=False, bf16=False):
    """Return the kernels that a step would launch or, with no rule, a pass for the loss."""
    sizes = (3, *[units] * len(hidden), 2)
    architecture = Architecture.mlp(sizes, (*hidden, output), PeriodicEmbedding(2) if embeds else None)
    data = Rows(np.zeros((rows, 3), dtype), np.zeros(rows, dtype))
    task, w = GpuTask(device.Device(), architecture, loss, data), np.zeros(architecture.n_parameters, dtype)
    launched.clear()
    if optimizer:
        descent = Descent(
            w, optimizer, (w,) * optimizer.n_state, rows, np.arange(rows, dtype=np.uint32), bf16=bf16
        )
        task.stepper(descent)(0, Steps(np.ones(2)))
    else:
        task.loss(w)
    return set(launched)


def describe(kernel):
    with tempfile.NamedTemporaryFile() as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True
        )
    return {
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "stack": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared": kernel.metadata.shared,
        "scratch": kernel.metadata.global_scratch_size,
        "barriers": len(re.findall(r"^\s*(?:gpu\.barrier|ttg\.barrier all)", kernel.asm["ttgir"], re.M)),
        "doubles": sorted(set(re.findall(r"\b0d([0-9A-F]{16})", kernel.asm["ptx"]))),
        "instructions": sorted(set(re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.:]+)", kernel.asm["ptx"], re.M))),
    }


def compile_only(run, *arguments, warmup, **options):
    launched.append(run(*arguments, warmup=True, **options))


HIDDEN = [name for name in ACTIVATIONS if name not in OUTPUT_ONLY]
SMALL, TALL, WIDE = {"units": 5, "rows": 7}, {"units": 1024, "rows": 512}, {"units": 600, "rows": 7}
ENTROPY, SQUARED = Loss("cross_entropy"), Loss("squared")
# Between them: every precision in each form, and every activation, loss, rule and part of the kernel.
VARIANTS = {
    "float32": partial(kernels_of, HIDDEN, "softmax", SQUARED, "f", optimizers.adam(), embeds=True, **SMALL),
    "float64": partial(kernels_of, HIDDEN, "softmax", ENTROPY, "d", optimizers.adam(), embeds=True, **SMALL),
    "bf16": partial(kernels_of, ["relu"], "exp", Loss("poisson"), "f", optimizers.sgd(), bf16=True, **SMALL),
    "float32 tall": partial(kernels_of, ["silu"], "sigmoid", ENTROPY, "f", optimizers.adam(), **TALL),
    "float64 tall": partial(
        kernels_of, ["tanh"], "identity", Loss("huber", 0.1), "d", optimizers.sgd(0.9), **TALL
    ),
    "bf16 tall": partial(
        kernels_of, ["relu"], "identity", Loss("absolute"), "f", optimizers.sgd(0.9, True), bf16=True, **TALL
    ),
    "float32 wide": partial(kernels_of, ["relu"] * 2, "softmax", ENTROPY, "f", optimizers.adam(), **WIDE),
    "float64 wide": partial(kernels_of, ["tanh"] * 2, "identity", SQUARED, "d", optimizers.adam(), **WIDE),
    "float32 forward": partial(kernels_of, [], "sigmoid", ENTROPY._replace(clip=1e-7), "f", None, **SMALL),
}

if __name__ == "__main__":
    launched = []
    triton.runtime.driver.set_active(Hopper())
    kernels.walk.run = partial(compile_only, kernels.walk.run)
    device.INTERPRETED = True  # keeps the arrays on the host
    results = {}
    for name in sys.argv[1:] or VARIANTS:
        (kernel,) = VARIANTS[name]()
        others = VARIANTS[name](units=1000 if "tall" in name or "wide" in name else 1, rows=1100)
        results[name] = describe(kernel) | {"serves_other_sizes": others == {kernel}}
    print(json.dumps(results))
