"""The plan for training steps."""

from collections.abc import Callable, Collection, Hashable
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from bpnn.engines import fused
from bpnn.engines.cpu.algebra import Algebra
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.kernels import shuffle, steps
from bpnn.engines.cpu.layers import weight_block
from bpnn.engines.cpu.layout import choose_layout, useful_threads
from bpnn.engines.cpu.matrix import LINE, Effect, Matrix, dense, effect
from bpnn.engines.cpu.plans import CACHED_PLANS, add_pass, each_block, row_shares
from bpnn.engines.cpu.program import Program
from bpnn.engines.cpu.signals import TaskSpec
from bpnn.nn.layers import Layer

FUSED_BYTES = 2**14  # a larger layer is updated tile by tile, without its gradient being stored
MASKED_PARAMETERS = 2**14
CLEAR_GAIN = 60  # with this many times the work that a thread needs, helpers always pay
JOB = dense("job", "q", 1, len(steps.JOB))
GENERATOR = dense("generator", "q", 1, 2)


class Schedule(NamedTuple):
    """All that a plan knows of a descent."""

    batch_size: int
    update: fused.Update
    drops: bool
    measures: bool
    bf16: bool = False
    shuffler: str = ""  # the name of its bit generator

    @property
    def given(self) -> tuple[str, ...]:
        """The fields of `Steps` that it reads."""
        return ("size", *["shrink"] * self.update.shrinks, *["dropout", "dropout_key"] * self.drops)


def optimizer_constants(spec: TaskSpec, schedule: Schedule) -> Matrix:
    return dense("constants", spec.code, 1, schedule.update.n_constants)


@lru_cache(CACHED_PLANS)
def descent_plan(spec: TaskSpec, schedule: Schedule, threads: int) -> Program:
    """Routine "prepare" runs once, and then "steps" for each job."""
    return _Planner(spec, schedule, threads).program


class _Planner:
    def __init__(self, spec: TaskSpec, schedule: Schedule, threads: int) -> None:
        self.spec, self.schedule = spec, schedule
        self.program = program = Program(spec.target, spec.code, threads)
        program.bf16 = schedule.bf16 and spec.code == "f" and spec.target.has_bf16
        self.all_threads = Algebra(program, threads=threads)
        self.layout = layout = choose_layout(spec, schedule.batch_size, threads, True)
        self.order = dense("order", "I", spec.n_rows, 1)
        scalars = program.buffer(dense("scalars", "q", 1, len(steps.SCALARS)))
        self.scalars = {
            name: scalars.columns(index, 1)._replace(code="I" if name == "dropout_key" else spec.code)
            for index, name in enumerate(steps.SCALARS)
        }
        constants = program.buffer(optimizer_constants(spec, schedule))
        self.scalars |= {name: constants.columns(i, 1) for i, name in enumerate(schedule.update.constants)}
        # When one block a thread holds all the rows, they are fetched once and not at every step.
        self.resident = schedule.batch_size == spec.n_rows and self._is_one_block(spec.n_rows)
        # Dropout and sparse rows need the position at every step; measuring fetches into the same buffers.
        self.resident &= not (schedule.drops or spec.sparse_index or schedule.measures)

        with program.routine("prepare"):
            for block, _ in each_block(program, spec, layout, spec.n_rows) if self.resident else ():
                block.fetch()
        with program.routine() as new_epoch:
            if schedule.shuffler:
                kernel = (shuffle.shuffle, schedule.shuffler == "MT19937")
                program.call(kernel, spec.n_rows, self.order, program.buffer(GENERATOR), program.stop)
        whole = last = self._step(schedule.batch_size)
        if spec.n_rows % schedule.batch_size:
            last = self._step(spec.n_rows % schedule.batch_size)
        optional = [dense("weight", spec.code, spec.n_rows, 1)] if spec.weighted else []
        if schedule.measures:
            optional.append(self._measure())
        in_doubt = threads > 1 and useful_threads(spec, schedule.batch_size) < CLEAR_GAIN * threads
        with program.routine("steps"):
            program.call(
                (steps.run_steps, spec.code, spec.weighted, schedule.given, schedule.measures, in_doubt),
                *(spec.n_rows, schedule.batch_size, threads),
                *(program.buffer(JOB), scalars, program.sums, program.mailboxes if in_doubt else 0),
                *(self.order, new_epoch, whole, last, *optional),
            )

    def _is_one_block(self, rows: int) -> bool:
        return all(count <= self.layout.block_rows for _, count in row_shares(self.spec, self.layout, rows))

    def _step(self, rows: int) -> Matrix:
        spec, program = self.spec, self.program
        n_parts, is_one_block = len(row_shares(spec, self.layout, rows)), self._is_one_block(rows)
        # A gradient that is complete as it is computed can go straight into the update.
        layers = spec.architecture.dense_layers[bool(spec.sparse_index) :]
        large = [layer for layer in layers if (layer.end - layer.start) * SIZES[spec.code] > FUSED_BYTES]
        updates = {layer: self._update_layer(layer) for layer in large if n_parts == 1 and is_one_block}
        with program.routine() as routine:
            for block, is_first in each_block(program, spec, self.layout, rows, self.order):
                if not self.resident:
                    block.fetch()
                block.dropout = self.scalars if self.schedule.drops else None
                block.forward_with_loss(learns=True)
                block.backward(is_first, updates)
            with nullcontext() if is_one_block else program.unless_stopped():
                self._update_all_but(updates, n_parts)
        return routine

    def _update_all_but(self, fused_layers: Collection[Layer], n_parts: int) -> None:
        # Beside fused layers the others are small, and the leader has their gradients.
        algebra = Algebra(self.program) if fused_layers and not self.spec.sparse_index else self.all_threads
        for is_fused, run in groupby(self.spec.architecture.stored_layers, fused_layers.__contains__):
            if not is_fused:
                layers = list(run)
                self._update_stored(algebra, layers[0].start, layers[-1].end - layers[0].start, n_parts)

    def _update_layer(self, layer: Layer) -> Effect:
        W = weight_block(self.spec, layer)
        mask = self.program.constant(dense(("penalised", layer.index), W.code, W.height, 1), 1)
        self.program.constant(mask.rows(W.height - 1, 1), 0)
        return self._update(lambda space: mask if space == "penalised" else W._replace(space=space), 0)

    def _update_stored(self, algebra: Algebra, first: int, count: int, n_parts: int) -> None:
        def update(one: Algebra, start: int, length: int, mask: Matrix) -> None:
            def view(space: Hashable) -> Matrix:
                return mask if space == "penalised" else self.spec.flat(space).columns(start, length)

            one.map(self._update(view, n_parts))

        if count <= MASKED_PARAMETERS:
            update(algebra, first, count, self._penalised(first, count))
            return
        # A longer mask would be one more stream from the far caches, so weights and biases go in turn.
        for one, offset, length in algebra.shares(count, count, LINE):
            for layer in self.spec.architecture.stored_layers:
                edge = layer.start + layer.n_penalised
                for low, high, penalised in ((layer.start, edge, 1), (edge, layer.end, 0)):
                    start, end = max(low, first + offset), min(high, first + offset + length)
                    if start < end:
                        update(one, start, end - start, self.program.number(penalised))

    def _penalised(self, first: int, count: int) -> Matrix:
        """A stretch of the flat mask that is 1 at the weight matrices alone."""
        mask = dense(("penalised", first, count), self.spec.code, 1, count, first % LINE)
        return self.program.constant(mask, self.spec.architecture.penalised()[first : first + count].copy())

    def _update(self, view: Callable[[Hashable], Matrix], n_parts: int) -> Effect:
        form = self.schedule.update
        inputs = [view(("gradient", part)) for part in range(n_parts)]
        inputs += [self.scalars.get(name) or view(name) for name in form.inputs]
        outputs = [view(name) for name in ("parameters", *form.state)]
        return effect((fused.update, form), inputs, outputs, steps.SQUARES if form.decays else None)

    def _measure(self) -> Matrix:
        self.program.bf16 = False  # the goal is for the network as it will predict
        with self.program.routine() as routine:
            add_pass(self.program, self.spec, learns=False)
            if self.schedule.update.decays:
                flat = self.spec.flat("parameters")
                inputs = [flat, self._penalised(0, flat.width)]
                self.all_threads.map(effect((fused.penalised_square,), inputs, [], steps.SQUARES))
        return routine
