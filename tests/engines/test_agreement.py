"""The CPU and GPU engines against the NumPy one, on drawn networks, with their use of memory watched."""

import contextlib
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from bpnn.engines.cpu import CpuEngine, algebra, descent, layers, layout, multiply, plans, program
from bpnn.engines.cpu import engine as cpu_engine
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.curvature import gauss_newton_plan
from bpnn.engines.gpu import GpuEngine
from bpnn.engines.interface import Descent, Engine, Rows, Steps
from bpnn.engines.textbook import TextbookEngine
from bpnn.nn import dropout, optimizers
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.nn.initializers import initialize
from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.nn.losses import Loss
from tests.engines import gpu_support
from tests.engines.cpu_support import runnable_targets

POISON = 0xFF  # as a float it is NaN, so reading it spoils the result
AWKWARD = [1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 23, 31, 32, 33, 47, 63, 64, 65, 97, 129]
HIDDEN = [name for name in ACTIVATIONS if name not in OUTPUT_ONLY]
HEADS = [
    *((Loss("squared"), name) for name in [*HIDDEN, "softmax"]),
    *((Loss("cross_entropy", clip=clip), name) for name in ("sigmoid", "softmax") for clip in (0.0, 0.2)),
    (Loss("poisson"), "exp"),
    (Loss("tweedie", 1.5), "exp"),
    (Loss("huber", 0.5), "identity"),
    (Loss("quantile", 0.8), "identity"),
    (Loss("absolute"), "identity"),
]
OPTIMIZERS = [
    optimizers.sgd(),
    optimizers.sgd(0.9),
    optimizers.sgd(0.9, nesterov=True),
    optimizers.adam(epsilon=1e-2),
]


class Guards:
    """Hands out arrays with poison on both sides, and checks that it is still there."""

    def __init__(self):
        self.zones, self.bound = [], []

    def copy(self, array):
        raw = np.full(array.nbytes + 512, POISON, np.uint8)
        self.zones += [raw[:256], raw[-256:]]
        inside = raw[256:-256].view(array.dtype).reshape(array.shape)
        inside[...] = array
        return inside

    def check(self):
        for bound in self.bound:
            plan = bound.program
            for space, size in plan.buffers.items():
                start = plan.starts[space]
                self.zones += [bound.workspace[start - 128 : start], bound.workspace[start + size :][:128]]
        assert all((zone == POISON).all() for zone in self.zones)


class Case(NamedTuple):
    architecture: Architecture
    loss: Loss
    rows: Rows
    parameters: np.ndarray
    engine: Engine
    overrides: dict
    guards: Guards

    def tasks(self):
        return [
            engine.task(self.architecture, self.loss, self.rows) for engine in (self.engine, TextbookEngine())
        ]

    def assert_close(self, got, expected):
        tolerance = 2e-4 if self.parameters.dtype == np.float32 else 1e-11
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 0.01))

    @contextlib.contextmanager
    def guarded(self):
        """Lower the thresholds, so that small networks take the paths of large ones."""
        on_gpu = isinstance(self.engine, GpuEngine)
        with gpu_support.watched(**self.overrides) if on_gpu else self.guarded_on_cpu():
            yield
        self.guards.check()

    @contextlib.contextmanager
    def guarded_on_cpu(self):
        bind, choose = program.Bound.__init__, layout.choose_layout

        def recording_bind(bound, *arguments):
            bind(bound, *arguments)
            self.guards.bound.append(bound)

        def forced_layout(spec, rows, threads, learns):
            chosen = choose(spec, rows, threads, learns)._replace(**self.overrides)
            directions = tuple(
                d and not (spec.sparse_index and n < 2) for n, d in enumerate(chosen.along_samples)
            )
            return chosen._replace(along_samples=directions, block_rows=min(chosen.block_rows, rows))

        with (
            mock.patch.object(program, "allocate", lambda size: np.full(size, POISON, np.uint8)),
            mock.patch.object(program.Bound, "__init__", recording_bind),
            mock.patch.object(plans, "choose_layout", forced_layout),
            mock.patch.multiple(descent, choose_layout=forced_layout, FUSED_BYTES=200, MASKED_PARAMETERS=100),
            mock.patch.object(algebra, "SHARE_CYCLES", 20),
            mock.patch.object(layers, "STAGE_BYTES", 2048),
            mock.patch.multiple(multiply, PACK_ROWS=9, PACK_BYTES=200),
            mock.patch.object(cpu_engine, "LEAST_CALL_ROWS", 60),
            mock.patch.object(CpuTarget, "cache_bytes", 2**13),
            mock.patch.multiple(layout, THREAD_CYCLES=1, HELPER_SHARES=1, CALL_PRODUCTS=1),
        ):
            try:
                yield
            finally:
                for plan in (*PLANS, gauss_newton_plan):
                    plan.cache_clear()
        assert self.guards.bound


PLANS = (plans.prediction_plan, plans.loss_plan, descent.descent_plan)


@st.composite
def cases(draw, device, widest=129, plain=False):
    row_counts = [*AWKWARD, 300]
    if device == "cuda" and gpu_support.interpreted():  # which is slow: just over one tile will do
        widest, row_counts = min(widest, 33), [1, 5, 17, 32, 33, 47]
    loss, output = draw(st.sampled_from(HEADS))
    sizes = draw(st.lists(st.sampled_from([n for n in AWKWARD if n <= widest]), min_size=2, max_size=4))
    architecture = Architecture.mlp(
        tuple(sizes), (*(draw(st.sampled_from(HIDDEN)) for _ in sizes[2:]), output)
    )
    dtype, n_rows = draw(st.sampled_from([np.float32, np.float64])), draw(st.sampled_from(row_counts))
    rng, guards = np.random.RandomState(draw(st.integers(0, 999))), Guards()
    X = guards.copy(rng.uniform(-1, 1, (n_rows, sizes[0])).astype(dtype))
    front = "dense" if plain else draw(st.sampled_from(["dense", "dense", "dense", "sparse", "embedded"]))
    if front == "embedded":
        counts = (draw(st.integers(1, most)) for most in (sizes[0], 8, 3))
        architecture = Architecture.mlp(sizes, architecture.activations, PeriodicEmbedding(*counts))
    if front == "sparse":
        X = scipy.sparse.csr_array(X * (rng.rand(*X.shape) < 0.3))
        index = draw(st.sampled_from([np.int32, np.int64]))
        X.data, X.indices, X.indptr = map(
            guards.copy, (X.data, X.indices.astype(index), X.indptr.astype(index))
        )
    Y = (
        rng.randint(sizes[-1], size=n_rows)
        if draw(st.booleans())
        else rng.dirichlet(np.ones(sizes[-1]), n_rows)
    )
    weight = (
        guards.copy((rng.rand(n_rows) * (rng.rand(n_rows) < 0.8)).astype(dtype))
        if draw(st.booleans())
        else None
    )
    parameters = initialize("glorot", architecture, rng, dtype) + rng.uniform(
        -0.1, 0.1, architecture.n_parameters
    ).astype(dtype)
    choices = {
        "splits_rows": st.booleans(),
        "block_rows": st.sampled_from([1, 5, 16, 40]),
        "along_samples": st.tuples(*[st.booleans()] * (1 + len(architecture.layers))),
    }
    if device == "cuda":
        flags = dict.fromkeys(["one_program", "large_tiles", "in_pieces"], st.booleans())
        flags["by_cublas"] = st.sampled_from([False, False, True])
        engine, overrides = GpuEngine(), draw(st.fixed_dictionaries(flags))
    else:
        engine = CpuEngine(draw(st.integers(1, 3)), draw(st.sampled_from(runnable_targets())))
        overrides = draw(st.fixed_dictionaries({}, optional=choices))
    rows = Rows(X, guards.copy(Y.astype(dtype)), weight)
    return Case(architecture, loss, rows, guards.copy(parameters), engine, overrides, guards)


def on_each_device(examples, **options):
    """Make a test of check(case, data), with so many examples for each device."""

    def decorate(check):
        @pytest.mark.parametrize("device", examples)
        def test(device, request):
            if device == "cuda":
                request.getfixturevalue("cuda")
            settings(max_examples=examples[device])(given(cases(device, **options), st.data())(check))()

        return test

    return decorate


@on_each_device({"cpu": 40})
def test_predictions_agree(case, data):
    with case.guarded():
        got = case.engine.predictor(case.architecture, case.parameters)(case.rows.X)
    assert got.dtype == case.parameters.dtype
    case.assert_close(got, TextbookEngine().predictor(case.architecture, case.parameters)(case.rows.X))


@on_each_device({"cpu": 40, "cuda": 40})
def test_losses_and_gradients_agree(case, data):
    with case.guarded():
        got, expected = (
            (*t.loss_and_gradient(case.parameters), t.loss(case.parameters)) for t in case.tasks()
        )
    for pair in zip(got, expected, strict=True):
        case.assert_close(*pair)


@on_each_device({"cpu": 20, "cuda": 12}, widest=17, plain=True)
def test_gauss_newton_matrices_agree(case, data):
    with case.guarded():
        got, expected = (task.gauss_newton(case.parameters) for task in case.tasks())
    for pair in zip(got, expected, strict=True):
        case.assert_close(*pair)


@on_each_device({"cpu": 50, "cuda": 25})
def test_steps_agree(case, data):
    n_rows, optimizer = len(case.rows.Y), data.draw(st.sampled_from(OPTIMIZERS))
    batch_size = min(n_rows, data.draw(st.just(n_rows) | st.sampled_from([*AWKWARD, 300])))
    n_batches = -(-n_rows // batch_size)
    shuffles, measures, decay, batch_decay, drops, shrinks, factors = (
        data.draw(st.booleans()) for _ in range(7)
    )
    sizes = np.linspace(0.02, 0.01, 5)
    steps = Steps(
        sizes, sizes if shrinks else None, *((10 * sizes, dropout.step_keys(7, 0, 5)) if drops else ())
    )
    results = []
    with case.guarded():
        for task in case.tasks():
            run = Descent(
                case.guards.copy(case.parameters),
                optimizer,
                tuple(case.guards.copy(np.zeros_like(case.parameters)) for _ in range(optimizer.n_state)),
                batch_size,
                case.guards.copy(np.arange(n_rows, dtype=np.uint32)[::-1]),
                np.random.RandomState(3) if shuffles else None,
                *(0.1 * decay, 0.01 * batch_decay, drops, shrinks, measures),
                1 + np.cos(100 * case.parameters) if factors else None,
            )
            log = task.stepper(run)(max(0, n_batches - 2), steps)
            next_draw = run.shuffler.randint(2**30) if shuffles else None
            results.append(((run.parameters - case.parameters, *run.state, *log), run.order, next_draw))
    (got, *got_exactly), (expected, *expected_exactly) = results
    np.testing.assert_equal(got_exactly, expected_exactly)
    for pair in zip(got, expected, strict=True):
        case.assert_close(*pair)


def test_the_guards_notice_a_stray_write():
    guards = Guards()
    np.lib.stride_tricks.as_strided(guards.copy(np.zeros(3)), (4,))[3] = 1
    with pytest.raises(AssertionError):
        guards.check()
