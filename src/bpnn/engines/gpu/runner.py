"""Runs a plan's steps: a small network's in one launch, and a larger one's as a CUDA graph of its phases."""

from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from bpnn.engines import fused
from bpnn.engines.cancellation import check_cancelled
from bpnn.engines.gpu.device import DEVICE_LOCK, Device, Tensor
from bpnn.engines.gpu.kernels import walk
from bpnn.engines.gpu.plan import STEP, OpKind, StepPlan, TileOp
from bpnn.engines.gpu.tracing import traced
from bpnn.nn import Namespace, Value
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.losses import Loss
from bpnn.nn.optimizers import Optimizer
from bpnn.support.arrays import Array

GRAPH_STEPS = (16, 1)
WORKSPACE = "cuBLAS", 2**25, "Use a smaller network or batch"


def _activate(xp: Namespace, names: tuple[str, ...], which: Value, z: Value) -> tuple[Value, ...]:
    """Return the value and slope of names[which]. Most networks have only one."""
    results: tuple[Value, ...] = ACTIVATIONS[names[0]](xp, z)
    for number, name in enumerate(names[1:]):
        pairs = zip(ACTIVATIONS[name](xp, z), results, strict=True)
        results = tuple(xp.where(which > number, own, earlier) for own, earlier in pairs)
    return results


def _update(xp: Namespace, form: fused.Update, grad: Value, weight: Value, *rest: Value) -> tuple[Value, ...]:
    """Return the next weight, two states and the penalised square. What an optimizer lacks passes through."""
    # As the kernel lists them: the inverse weight and the step size; then decay, shrink, mask and factor.
    state, scalars, constants, options = rest[:2], rest[2:4], rest[4:9], rest[9:]
    inputs = (*state[: form.n_state], *scalars, *constants[: form.n_constants], *options)
    *moved, square = fused.update(xp, form, grad, weight, *inputs)
    return *moved, *state[form.n_state :], square


class Runner:
    """`data` is X, Y and the rows' weights. `numbers` lists the rows of the steps to come."""

    def __init__(
        self, device: Device, plan: StepPlan, data: list[Tensor], most_steps: int, loss: Loss,
        optimizer: Optimizer, bf16: bool = False,
    ) -> None:  # fmt: skip
        self.device, self.plan, self.data, architecture = device, plan, data, plan.architecture
        dtype = str(data[0].dtype).removeprefix("torch.")
        self.numbers = device.ones((most_steps * plan.rows,), np.int64, "The list of rows")
        self.vectors = device.ones((plan.n_vectors, architecture.n_parameters), dtype, "The network")
        self.table = device.copy_of(plan.table, np.int64, "The plan")
        self.clock = device.ones((1,), np.int64, "The plan")  # the step that a graph starts from
        self.schedule = device.ones((most_steps, len(STEP)), float, "The plan")
        self.log = device.ones((most_steps, plan.n_slots), float, "The plan")
        self.signals = device.ones((plan.n_signals,), dtype, f"A batch of {plan.rows:,} rows")
        self.graphs: dict[tuple[int, int], Any] = {}
        output, terms = architecture.activations[-1], ("loss", "delta", "curvature", "a")
        # Always with decay, shrinking and factors: 0, 0 and 1 change nothing, and fewer kernels are compiled.
        form = fused.Update(optimizer.formula, optimizer.n_state, len(optimizer.constants), True, True, True)
        with DEVICE_LOCK:
            self.choices = {
                "activate": traced(_activate, 2, plan.hidden),
                "loss": traced(fused.loss_terms, 3, loss, output, False, terms),
                "update": traced(_update, 15, form) if plan.learns else None,
                "SOFTMAX": output == "softmax",
                "CHAIN_RULE": loss.needs_softmax_chain_rule(output),
                "EMBEDS": plan.header.numbers > 0,
                "TILE": plan.tile,
                "PRODUCTS": "cublas" if plan.by_cublas else "bf16" if bf16 else "ieee",
                "num_warps": 8,
                "num_stages": 2,
                "enable_fp_fusion": True,
            }

    def run(self, start: Array, **columns: Array | float) -> tuple[Array, Array]:
        """Take a step for each `start`, and return their losses and squares. Columns not given are 0."""
        check_cancelled()
        count, device, plan = len(start), self.device, self.plan
        schedule = np.zeros((count, len(STEP)))
        for name, values in {"start": start, **columns}.items():
            schedule[:, STEP.index(name)] = values
        device.write(self.schedule, schedule)
        with device.on_stream():
            self.clock.zero_()
            if plan.fits_one_program:
                self._launch((1, 1), 0, len(plan.ops), 0, count)
            elif plan.by_cublas:  # whose sizes are fixed in a graph, so a short batch has its own
                for n_rows in schedule[:, STEP.index("n_rows")]:
                    self._replay(1, int(n_rows))
            else:
                left = count
                for size in GRAPH_STEPS:
                    times, left = divmod(left, size)
                    for _ in range(times):
                        self._replay(size, plan.rows)
        log = device.read(self.log[:count])
        return log[:, : plan.n_loss_slots].sum(axis=1), log[:, plan.n_loss_slots :].sum(axis=1)

    def signal(self, place: int, n_rows: int, width: int) -> Tensor:
        """Return a view of what the last step left there, with its column of ones."""
        return _matrix(self.signals, place, n_rows, width + 1)

    def _launch(self, grid: tuple[int, int], *ops_and_steps: int) -> None:
        arrays = (self.table, self.clock, self.schedule, self.log, self.numbers, *self.data, self.vectors)
        # The interpreter computes with NumPy, even outside the masks.
        with DEVICE_LOCK, np.errstate(all="ignore"):
            walk[grid](*arrays, self.signals, *ops_and_steps, **self.choices)

    def _multiply(self, ops: list[TileOp], n_rows: int) -> None:
        """Have cuBLAS make the products that these operations start from, if the plan says so."""
        for op in ops:
            if self.plan.by_cublas and op.kind in (OpKind.FORWARD, OpKind.BACKWARD, OpKind.GRADIENT):
                a, delta = self.signal(op.a_in, n_rows, op.n_in), self.signal(op.delta_out, n_rows, op.n_out)
                W = _matrix(self.vectors[0], op.block, op.n_in, op.n_out)
                left, right = {
                    OpKind.FORWARD: (a[:, :-1], W),
                    OpKind.BACKWARD: (delta[:, :-1], W.T),
                    OpKind.GRADIENT: (a.T, delta[:, :-1]),
                }[op.kind]
                torch.mm(left, right, out=_matrix(self.signals, op.sums, len(left), right.shape[1]))

    def _launch_phases(self, count: int, n_rows: int) -> None:
        phases = self.plan.phases
        bounds = list(pairwise(accumulate(map(len, phases), initial=0)))
        for step in range(count):
            for phase, (first, last) in zip(phases, bounds, strict=True):
                self._multiply(phase, n_rows)
                if n_tiles := max(op.n_tiles for op in phase):
                    self._launch((n_tiles, len(phase)), first, last, step, 1)
        self.clock.add_(count)

    def _replay(self, count: int, n_rows: int) -> None:
        if self.device.stream is None:
            self._launch_phases(count, n_rows)
            return
        if (count, n_rows) not in self.graphs:
            self.graphs[count, n_rows] = self._capture(count, n_rows)
        self.graphs[count, n_rows].replay()

    def _capture(self, count: int, n_rows: int) -> Any:
        """A capture must not compile or load a kernel, or start cuBLAS, so a dry run comes first."""
        with self.device.using_cublas(*WORKSPACE) if self.plan.by_cublas else nullcontext():
            self._launch((1, 1), 0, 0, 0, 0)
            self._multiply(self.plan.ops, n_rows)
            self.clock.add_(0)
            graph = self.device.capture(self, partial(self._launch_phases, count, n_rows))
            if self.plan.by_cublas:
                torch.cuda.empty_cache()  # or the workspaces of dropped graphs stay until the GPU is full
            return graph


def _matrix(flat: Tensor, place: int, height: int, width: int) -> Tensor:
    return flat[place : place + height * width].view(height, width)
