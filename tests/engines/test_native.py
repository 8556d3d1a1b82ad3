"""What is particular to compiled code: accuracy, the cache, other CPUs, threads and checks on arrays."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import bpnn
from bpnn.engines.cpu import CpuEngine, descent, engine, plans, program
from bpnn.engines.cpu.algebra import Algebra
from bpnn.engines.cpu.codegen import compiler
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.matrix import dense, effect
from bpnn.engines.interface import Descent, Rows, Steps
from bpnn.engines.threads import thread_limit
from bpnn.nn import dropout, optimizers
from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.nn.losses import Loss
from tests.engines.cpu_support import runnable_targets


def applied(xp, name, x):
    return (getattr(xp, name)(x),)


def natively(target, name, x):
    plan, out = program.Program(target, x.dtype.char, 1), np.empty_like(x)
    source, result = (dense(space, x.dtype.char, 1, len(x)) for space in ("x", "out"))
    with plan.routine("run"):
        Algebra(plan).map(effect((applied, name), [source], [result]))
    program.Bound(plan, {"x": x, "out": out}).run("run")
    return out


SPREAD = np.geomspace(1e-30, 1, 3000)
RANGES = {
    "exp": np.r_[np.linspace(-85, 88, 5000), SPREAD, -SPREAD],
    "tanh": np.r_[np.linspace(-30, 30, 5000), SPREAD, -SPREAD],
    "log": np.r_[np.geomspace(1e-37, 1e38, 5000), np.linspace(0.5, 2, 3000)],
    "sqrt": np.r_[0, np.geomspace(1e-37, 1e38, 5000)],
    "log1p": np.r_[SPREAD, np.linspace(0, 1, 5000)],
}


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.cpu)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
class TestVectorMath:
    @pytest.mark.parametrize("name", RANGES)
    def test_is_good_to_a_few_ulp(self, target, dtype, name):
        x = RANGES[name].astype(dtype)
        exact = getattr(np, name)(x.astype(np.longdouble))
        assert (
            np.abs(natively(target, name, x) - exact) <= 4 * np.spacing(np.abs(exact).astype(dtype))
        ).all()

    @pytest.mark.parametrize("name", ["cos", "sin"])
    def test_waves_are_as_good_as_their_argument(self, target, dtype, name):
        x = np.linspace(-60, 60, 9001).astype(dtype)
        error = natively(target, name, x) - getattr(np, name)(x.astype(np.longdouble))
        assert (np.abs(error) <= 3 * np.finfo(dtype).eps * (1 + np.abs(x))).all()
        assert (np.abs(natively(target, name, np.geomspace(1e3, 1e37, 99).astype(dtype))) < 1.001).all()

    def test_extremes(self, target, dtype):
        x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 711, -800, 0], dtype)
        np.testing.assert_array_equal(natively(target, "exp", x), [np.nan, *[np.inf, 0] * 3, 1])
        np.testing.assert_array_equal(natively(target, "tanh", x), [np.nan, *[1, -1] * 3, 0])
        np.testing.assert_array_equal(natively(target, "log", x[:2]), [np.nan, np.inf])
        np.testing.assert_array_equal(natively(target, "sqrt", np.tile(x[:2], 8)), [np.nan, np.inf] * 8)


def test_relu_keeps_nan():
    architecture = Architecture.mlp((1, 1, 1), ("relu", "identity"))
    assert np.isnan(CpuEngine().predictor(architecture, np.array([np.nan, 0, 1, 0]))(np.ones((1, 1))))


def test_denormals_work_again_after_a_call():
    tiny = np.float64(5e-324)
    assert natively(runnable_targets()[0], "sqrt", np.array([tiny])) == 0
    assert (tiny + tiny).view(np.int64) == 2


def test_the_embedding_gradient_matches_central_differences():
    rng = np.random.RandomState(0)
    architecture = Architecture.mlp(
        (4, 5, 2), ("silu", "identity"), PeriodicEmbedding(3, terms=4, mixtures=2)
    )
    task = CpuEngine().task(architecture, Loss("squared"), Rows(rng.randn(21, 4), rng.randn(21, 2)))
    w = 0.5 * rng.randn(architecture.n_parameters)
    differences = [(task.loss(w + step) - task.loss(w - step)) / 2e-6 for step in 1e-6 * np.eye(len(w))]
    assert np.abs(differences).min() > 1e-4
    np.testing.assert_allclose(task.loss_and_gradient(w)[1], differences, rtol=1e-5, atol=1e-7)


def test_dropout_masks_are_fair_and_unrelated():
    keys = dropout.row_keys(dropout.step_keys(1, 0, 40)[:, None], np.arange(50, dtype=np.uint32))
    ones = np.ones((40, 50, 60))
    gain, _ = dropout.drop(np, ones, ones, keys[:, :, None] + dropout.unit_keys(0, 60), 0.3)
    assert abs(gain.mean() - 1) < 0.01 and abs((gain == 0).mean() - 0.3) < 0.005
    for axis in range(3):  # steps, rows, units
        assert abs(np.corrcoef(gain.ravel(), np.roll(gain, 1, axis).ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize("n_rows", [2, 3, 256, 257, 5000])
def test_shuffles_are_those_of_numpy(bits, n_rows):
    ours, theirs = np.random.RandomState(bits(n_rows)), np.random.RandomState(bits(n_rows))
    rows, order = Rows(np.ones((n_rows, 1)), np.ones((n_rows, 1))), np.arange(n_rows, dtype=np.uint32)
    task, expected = (
        CpuEngine().task(Architecture.mlp((1, 1), ("identity",)), Loss("squared"), rows),
        order.copy(),
    )
    task.stepper(Descent(np.zeros(2), optimizers.sgd(), (), n_rows - 1, order, ours))(
        0, Steps(np.zeros(2 * 9))
    )
    for _ in range(9):
        expected = expected[theirs.permutation(n_rows)]
    np.testing.assert_array_equal(order, expected)
    assert ours.rand() == theirs.rand()


def fit_wide(n_jobs=3):
    rng = np.random.RandomState(0)
    net = bpnn.Network([30, 90, 70, 4], output="softmax", seed=0, n_jobs=n_jobs, dtype=np.float32)
    net.train(
        rng.randn(900, 30), rng.randint(4, size=900), solver="adam", batch_size=200, epochs=30, shuffle=True
    )
    return np.concatenate([W.ravel() for W in net.weights]).tobytes()


def test_the_same_thread_count_gives_the_same_bits_whoever_does_the_work():
    threads_before = threading.active_count()
    expected = fit_wide()
    assert fit_wide() == expected and threading.active_count() == threads_before
    with mock.patch.object(engine, "threads_worth_starting", return_value=1):
        assert fit_wide() == expected
    assert fit_wide(n_jobs=1) != expected  # so the threads were in use


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_trains_alike():
    expected = fit_wide()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_wide).get(60) == expected


@pytest.mark.parametrize(("sizes", "rows", "n_jobs"), [([20, 16, 10], 75, 2), ([30, 64, 10], 403, 4)])
def test_watching_for_a_goal_leaves_training_as_it_was(sizes, rows, n_jobs):
    rng = np.random.RandomState(0)
    X, y = rng.randn(rows, sizes[0]), rng.randint(sizes[-1], size=rows)
    nets = [bpnn.Network(sizes, output="softmax", n_jobs=n_jobs) for _ in range(2)]
    plain, watched = (
        net.train(X, y, epochs=5, goal=goal) for net, goal in zip(nets, (None, 1e-9), strict=True)
    )
    assert plain.loss == watched.loss


def test_threads_may_share_a_network_for_prediction():
    net, rng = bpnn.Network([9, 200, 3], seed=0), np.random.RandomState(0)
    batches = [rng.randn(rows, 9) for rows in [1, 1, 1, 30, 30, 700] * 40]
    with ThreadPoolExecutor(4) as pool:
        for got, X in zip(list(pool.map(net.forward, batches)), batches, strict=True):
            np.testing.assert_array_equal(got, net.forward(X))


@pytest.mark.parametrize("rows", [1, 19, 40_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_prediction_notices_any_input_that_is_not_finite(rows, bad):
    net, X = bpnn.Network([21, 300, 1], hidden="tanh"), np.ones((rows, 21))
    expected = net.forward(X)
    for row, column in ((0, 0), (rows - 1, 20)):
        X[row, column] = bad
        with pytest.raises(bpnn.DataError, match=rf"X\[{row}, {column}\]"):
            net.forward(X)
        X[row, column] = 1
        np.testing.assert_array_equal(net.forward(X), expected)


@pytest.mark.skipif(not runnable_targets()[0].has_bf16, reason="needs AVX-512 BF16")
@pytest.mark.parametrize("sizes", [(33, 47, 65, 3), (200, 32, 130, 40), (64, 257, 1)])
@pytest.mark.parametrize(("rows", "threads"), [(33, 1), (131, 2)])
def test_bf16_steps_are_float32_steps_with_rounded_factors(sizes, rows, threads):
    rng = np.random.RandomState(0)
    X, Y = rng.randn(rows, sizes[0]), rng.randn(rows, sizes[-1])

    def step(precision):
        net = bpnn.Network(sizes, loss="squared", hidden="tanh", dtype="float32", n_jobs=threads)
        before = [W.copy() for W in net.weights]
        net.train(X, Y, epochs=1, precision=precision)
        return [W - old for W, old in zip(net.weights, before, strict=True)]

    pairs = zip(step("bf16"), step(None), strict=True)
    errors = [np.abs(rounded - exact).max() / np.abs(exact).max() for rounded, exact in pairs]
    assert 1e-4 < max(errors) < 2e-2


def test_thread_limits(monkeypatch):
    with threadpool_limits(1):
        assert (thread_limit(None), thread_limit(5)) == (1, 5)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_limit(None) == 1


def test_every_kernel_of_a_fit_compiles_for_arm():
    arm, variants = CpuTarget("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32), set()
    rng = np.random.RandomState(0)
    architecture = Architecture.mlp((7, 130, 9, 3), ("tanh", "relu", "softmax"))
    task = CpuEngine(2, arm).task(architecture, Loss("cross_entropy"), Rows(rng.randn(99, 7), np.zeros(99)))
    update = descent.fused.Update(optimizers.adam_step, 2, 5, True, False, False)
    with mock.patch.object(program, "kernel_address", lambda *variant: variants.add(variant) or 1):
        descent.descent_plan.__wrapped__(
            task.spec, descent.Schedule(64, update, True, False, shuffler="MT19937"), 2
        )
        plans.prediction_plan.__wrapped__(task.spec, 1)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(arm.triple).create_target_machine(arm.cpu, arm.features)
    kernels = [*(variant[1:] for variant in variants), (program.control.enter,)]
    code = "".join(machine.emit_assembly(compiler.optimised(arm, "kernel", *kernel)) for kernel in kernels)
    assert "fmla" in code and "FPCR" in code


def test_damaged_arrays_never_reach_native_code():
    architecture, w = Architecture.mlp((3, 1), ("identity",)), np.zeros(4)
    X, Y, order = np.ones((5, 3)), np.ones((5, 1)), np.arange(5, dtype=np.uint32)
    sparse = scipy.sparse.csr_array(X)
    sparse.indices[-1] = 3
    for rows in (Rows(X[:4], Y), Rows(X, X), Rows(X, Y, np.ones(4)), Rows(sparse, Y)):
        with pytest.raises(bpnn.DataError):
            CpuEngine().task(architecture, Loss("squared"), rows)
    task, good = (
        CpuEngine().task(architecture, Loss("squared"), Rows(X, Y)),
        Descent(w, optimizers.sgd(), (), 2, order),
    )
    task.stepper(good)
    for change in ({"order": order + 1}, {"order": order[1:]}, {"parameters": w[1:]}, {"batch_size": 6}):
        with pytest.raises(bpnn.DataError):
            task.stepper(good._replace(**change))


SCRIPT = """
import bpnn
from bpnn.engines.cpu.codegen import compiler
compiled, optimised = [], compiler.optimised
compiler.optimised = lambda *variant: compiled.append(variant) or optimised(*variant)
print(bpnn.Network([2, 3, 1], seed=0).forward([[1.0, 2.0]]).item(), len(compiled))
"""


def test_a_cache_saves_compiling_and_a_bad_one_costs_only_that(tmp_path):
    def run(folder):
        environment = {**os.environ, "BPNN_CACHE_DIR": str(folder)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True).split()

    value, compiled = run(tmp_path / "cache")
    files = sorted((tmp_path / "cache").iterdir())
    assert len(files) == int(compiled) > 2
    assert run(tmp_path / "cache") == [value, "0"]
    files[0].write_bytes(files[0].read_bytes()[:-9])
    files[1].write_bytes(files[2].read_bytes())
    assert run(tmp_path / "cache") == [value, "2"]
    assert run(files[0] / "cannot be a folder") == [value, compiled]
