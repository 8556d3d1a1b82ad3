"""What is particular to the GPU engine: its paths, its compiled code, its streams and its errors."""

import gc
import json
import os
import struct
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from bpnn import DataError, SettingError
from bpnn.engines import cancellation, make_engine
from bpnn.engines.interface import Descent, NotFiniteInput, Rows, Steps
from bpnn.nn import dropout, optimizers
from bpnn.nn.activations import LEAK
from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.nn.losses import Loss
from tests.engines.gpu_support import interpreted, watched
from tests.engines.test_agreement import HEADS, HIDDEN

LINE, TINY = Architecture.mlp((2, 1), ("identity",)), Architecture.mlp((2, 3, 1), ("tanh", "identity"))
SQUARED = Loss("squared")


def problem(architecture, n_rows, dtype=float, seed=0):
    rng = np.random.RandomState(seed)
    X, Y = rng.randn(n_rows, architecture.sizes[0]), rng.dirichlet(np.ones(architecture.sizes[-1]), n_rows)
    rows = Rows(X.astype(dtype), Y.astype(dtype), rng.rand(n_rows).astype(dtype))
    return rows, (0.3 * rng.randn(architecture.n_parameters)).astype(dtype)


def descent_of(parameters, n_rows, batch_size, **options):
    state = (np.zeros_like(parameters), np.zeros_like(parameters))
    order = np.arange(n_rows, dtype=np.uint32)
    return Descent(parameters.copy(), optimizers.adam(epsilon=0.01), state, batch_size, order, **options)


def assert_same_as_numpy(results_on):
    for got, expected in zip(results_on(make_engine("cuda")), results_on(make_engine("numpy")), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(("loss", "output"), HEADS)
def test_every_head_keeps_float64s_digits(cuda, loss, output):
    architecture = Architecture.mlp((2, 35 if output == "softmax" else 2), (output,))
    rows, w = problem(architecture, 3)
    assert_same_as_numpy(lambda engine: engine.task(architecture, loss, rows).gauss_newton(w))


@pytest.mark.parametrize(
    ("sizes", "embedding", "n_rows", "path"),
    [
        ((3, *[2] * len(HIDDEN), 2), None, 4, {"one_program": True}),
        ((34, 3, 2), PeriodicEmbedding(33, 2, 2), 35, {"one_program": False, "in_pieces": True}),
        ((65, 66, 67), None, 68, {"one_program": False, "large_tiles": True}),
        ((3, 33, 4, 2), PeriodicEmbedding(2, 2, 2), 34, {"one_program": True, "by_cublas": True}),
    ],
)
def test_steps_with_every_option(cuda, sizes, embedding, n_rows, path):
    architecture = Architecture.mlp(sizes, (*HIDDEN[: len(sizes) - 2], "softmax"), embedding)
    rows, w = problem(architecture, n_rows)
    sizes = np.array([0.02, 0.01])

    def results_on(engine):
        options = {"decay": 0.1, "batch_decay": 0.2, "rate_factors": 1 + np.cos(100 * w)}
        run = descent_of(w, n_rows, n_rows - 1, shuffler=np.random.RandomState(1), **options)
        stepper = engine.task(architecture, SQUARED, rows).stepper(run._replace(drops=True, shrinks=True))
        log = stepper(1, Steps(sizes, sizes, 10 * sizes, dropout.step_keys(2**32 - 1, 0, 2)))
        return run.parameters, *run.state, run.order, *log

    with watched(**path):
        assert_same_as_numpy(results_on)


def test_a_batch_of_no_weight_moves_nothing_and_the_caller_may_rewrite_between_calls(cuda):
    rows, w = problem(LINE, 4)
    rows.weight[:2] = 0

    def results_on(engine):
        run = descent_of(w, 4, 2, decay=0.1, measure_epochs=True)
        stepper = engine.task(LINE, SQUARED, rows).stepper(run)
        first = stepper(0, Steps(np.full(3, 0.1)))
        run.parameters[:], run.state[0][:], run.order[:] = -w, 0.5, [3, 2, 1, 0]
        return *first, *stepper(0, Steps(np.full(2, 0.1))), run.parameters, *run.state

    assert_same_as_numpy(results_on)


def test_bf16_rounds_the_factors_of_a_step_and_nothing_else(cuda):
    rows, w = problem(TINY, 8, np.float32)
    task, exact = (make_engine(name).task(TINY, SQUARED, rows) for name in ("cuda", "numpy"))
    log = task.stepper(descent_of(w, 8, 8, bf16=True))(0, Steps(np.ones(1)))
    assert 1e-5 < abs(log.loss[0] / exact.loss(w) - 1) < 1e-2
    assert task.loss(w) == pytest.approx(exact.loss(w), rel=1e-6)


@pytest.mark.parametrize(
    ("dtype", "bf16", "setting", "by_cublas"),
    [
        ("f", False, "none", True),
        ("f", False, "tf32", False),
        ("d", True, "tf32", True),
        ("f", True, "ieee", False),
    ],
)
def test_wide_layers_go_to_cublas_unless_it_would_round_otherwise(
    cuda, request, dtype, bf16, setting, by_cublas
):
    from torch.backends.cuda import matmul

    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = setting
    for width, is_wide in ((256, False), (512, True)):
        architecture = Architecture.mlp((width, width), ("identity",))
        rows, w = problem(architecture, 2, dtype)
        task = make_engine("cuda").task(architecture, SQUARED, rows)
        assert task.stepper(descent_of(w, 2, 2, bf16=bf16)).runner.plan.by_cublas == (is_wide and by_cublas)
        assert task._backward.plan.by_cublas == (is_wide and (by_cublas or bf16))


def test_nan_is_never_lost(cuda):
    architecture = Architecture.mlp(TINY.sizes, ("relu", "softmax"))
    rows, w = problem(architecture, 2)
    w[0] = np.nan
    assert np.isnan(make_engine("cuda").task(architecture, Loss("cross_entropy", clip=0.1), rows).loss(w))
    with pytest.raises(NotFiniteInput):
        make_engine("cuda").predictor(architecture, w)(np.full((1, 2), np.inf))


def test_read_only_and_reversed_arrays_are_taken(cuda):
    rows, w = problem(LINE, 3)
    w.flags.writeable = False
    rows = Rows(np.asfortranarray(rows.X), rows.Y[:, ::-1], rows.weight[::-1])
    assert_same_as_numpy(lambda engine: engine.task(LINE, SQUARED, rows).loss_and_gradient(w))


def test_arrays_that_would_lead_the_kernel_astray_are_refused(cuda):
    rows, w = problem(LINE, 3)
    engine, run = make_engine("cuda"), descent_of(w, 3, 3)
    for bad in ({"X": rows.X[:2]}, {"Y": rows.X}, {"weight": rows.weight[:2]}):
        with pytest.raises(DataError):
            engine.task(LINE, SQUARED, rows._replace(**bad))
    for bad in ({"order": run.order + 1}, {"batch_size": 4}, {"parameters": w[:2]}):
        with pytest.raises(DataError):
            engine.task(LINE, SQUARED, rows).stepper(run._replace(**bad))(0, Steps(np.ones(1)))


def test_the_race_detector_notices_missing_barriers_and_joined_phases(cuda):
    if not interpreted():
        pytest.skip("it is part of the interpreter")
    from triton.runtime.interpreter import interpreter_builder

    rows, w = problem(LINE, 2)
    no_barriers = mock.patch.object(interpreter_builder, "create_barrier", lambda: None)
    with pytest.raises(AssertionError, match="no barrier"), watched(one_program=True), no_barriers:
        make_engine("cuda").task(LINE, SQUARED, rows).loss(w)
    with pytest.raises(AssertionError, match="what another stores"), watched(one_program=False):
        task = make_engine("cuda").task(LINE, SQUARED, rows)
        task._forward.plan.phases = [task._forward.plan.ops]
        task.loss(w)


class StandInForCuda:
    """Streams and graphs that keep CUDA's rules of order, to try the code that drives them."""

    def __init__(self):
        self.own, self.capturing, self.captured = threading.local(), None, []
        self.workspaces = set()  # cuBLAS's, by thread and stream

    def Stream(self, device="cpu", priority=0):
        return SimpleNamespace(device=device, priority=priority, synchronize=lambda: None)

    @contextmanager
    def stream(self, stream):
        before, self.own.stream = getattr(self.own, "stream", None), stream
        try:
            yield
        finally:
            self.own.stream = before

    def enqueue(self, work, name):
        stream = getattr(self.own, "stream", None)
        assert stream, f"{name} is on the default stream"
        if "mm" in name:
            assert not stream.priority or hasattr(self.own, "handle"), "cuBLAS is started in a capture"
            self.own.handle = True
            if not getattr(self.own, "replaying", False):
                self.workspaces.add((threading.get_ident(), id(stream)))
        if not stream.priority:
            return work()
        assert self.capturing is not None, f"{name} on the capture's stream"
        assert name in ("launch", "add_.Tensor", "mm.out"), f"{name} in a capture"
        return self.capturing.append(work)

    def CUDAGraph(self):
        cuda, recorded = self, []

        class Graph:
            def capture_begin(self, capture_error_mode):
                assert cuda.capturing is None and cuda.own.stream.priority
                assert capture_error_mode == "thread_local"
                cuda.capturing = recorded

            def capture_end(self):
                cuda.capturing = None
                cuda.captured.append(len(recorded))

            def replay(self):
                from bpnn.engines.gpu.device import DEVICE_LOCK

                with DEVICE_LOCK:  # for the interpreter's sake
                    cuda.own.replaying = True
                    cuda.enqueue(lambda: [work() for work in recorded], "replay")
                    cuda.own.replaying = False

        return Graph()

    def watching_torch(self):
        from torch.utils._python_dispatch import TorchDispatchMode

        class Watch(TorchDispatchMode):
            def __torch_dispatch__(_, function, types, arguments, options=None):
                def work():
                    return function(*arguments, **options or {})

                result = work() if function.is_view else self.enqueue(work, function.__name__)
                return arguments[0] if result is None else result

        return Watch()


@pytest.fixture
def stand_in(cuda, monkeypatch):
    """None where there is a real GPU."""
    if not interpreted():
        return None
    import torch

    from bpnn.engines.gpu import device, kernels

    fake, run = StandInForCuda(), kernels.walk.run
    for name in ("Stream", "stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, getattr(fake, name))
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", fake.workspaces.clear, raising=False)
    monkeypatch.setattr(kernels.walk, "run", lambda *a, **k: fake.enqueue(lambda: run(*a, **k), "launch"))
    monkeypatch.setattr(device, "INTERPRETED", False)
    monkeypatch.setattr(device, "_graphs", [])
    return fake


# The nodes of a fit's graphs: the loss, the gradient, a step, and a pair of steps or else the short batch.
@pytest.mark.parametrize(("cublas_weights", "nodes"), [(np.inf, [4, 5, 5, 9]), (0, [5, 7, 7, 7])])
def test_fits_on_threads_replay_graphs_of_their_own(stand_in, monkeypatch, cublas_weights, nodes):
    from bpnn.engines.gpu import plan, runner

    monkeypatch.setattr(plan, "LAUNCH_TILES", 0)
    monkeypatch.setattr(plan, "CUBLAS_WEIGHTS", cublas_weights)
    monkeypatch.setattr(runner, "GRAPH_STEPS", (2, 1))

    def fit(seed):
        rows, w = problem(LINE, 5, seed=seed)

        def results_on(engine):
            task, run = engine.task(LINE, SQUARED, rows), descent_of(w, 5, 2)
            stepper = task.stepper(run)
            logs = [stepper(0, Steps(np.linspace(0.1, 0.2, count))).loss for count in (5, 1)]
            return *logs, run.parameters, *task.gauss_newton(w)

        with stand_in.watching_torch() if stand_in else nullcontext():
            assert_same_as_numpy(results_on)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(fit, range(2)))
    if stand_in:
        assert sorted(stand_in.captured) == sorted(nodes * 2)
        assert not stand_in.workspaces


def test_a_fit_on_another_thread_gives_up_after_ctrl_c(cuda):
    rows, w = problem(LINE, 2)
    task = make_engine("cuda").task(LINE, SQUARED, rows)
    with pytest.raises(KeyboardInterrupt), cancellation.cancel_when(lambda: True):
        task.gauss_newton(w)
        time.sleep(cancellation.GRACE)
        task.gauss_newton(w)


def test_a_task_gives_up_its_memory_without_waiting_for_the_collector(cuda):
    rows, w = problem(LINE, 2)
    task = make_engine("cuda").task(LINE, SQUARED, rows)
    stepper = task.stepper(descent_of(w, 2, 2))
    gc.disable()
    try:
        stepper(0, Steps(np.ones(1))), task.gauss_newton(w)
        vectors = [weakref.ref(x) for x in (*task.data, stepper.runner.signals, task._forward.signals)]
        del task, stepper
        assert [ref() for ref in vectors] == [None] * len(vectors)
    finally:
        gc.enable()


def test_data_too_large_for_the_gpu_are_refused_with_the_sizes(cuda, monkeypatch):
    import torch

    if interpreted():
        monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=torch.OutOfMemoryError))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (79e9, 80e9))
    rows = Rows(scipy.sparse.csr_array((10**6, 10**6)), np.zeros(10**6))
    message = r"X \(1,000,000 x 1,000,000, made dense\) needs 8,000,000 MB on the GPU, which has .* MB free"
    with pytest.raises(DataError, match=message):
        make_engine("cuda").task(Architecture.mlp((10**6, 1), ("identity",)), SQUARED, rows)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(SettingError, match=r'pip install "bpnn\[gpu\]"'):
        make_engine("cuda")


def test_without_a_gpu_it_says_so(gpu_extra, monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(SettingError, match="No GPU was found"):
        make_engine("cuda")


def test_the_kernel_compiles_for_hopper(gpu_extra, tmp_path):
    script = Path(__file__).with_name("compile_for_hopper.py")
    variables = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)
    assert len(kernels) == 9
    doubles = {abs(struct.unpack(">d", bytes.fromhex(bits))[0]) for bits in kernels["float64"]["doubles"]}
    assert {2 * np.pi, LEAK} <= doubles  # a formula's constants have not passed through float32
    for name, kernel in kernels.items():
        instructions = kernel["instructions"]
        products = [each for each in instructions if "mma" in each and "sync.aligned.m" in each]
        assert kernel["serves_other_sizes"], name
        assert kernel["shared"] <= 48 * 1024 and kernel["scratch"] == 0, name
        assert kernel["stack"] <= (512 if "float64" in name else 128), name  # spilled registers
        assert "tall" in name or kernel["registers"] <= 200, name
        if name not in ("float32", "float64"):  # whose embeddings' sines read a constant table so
            assert not [each for each in instructions if ".nc" in each], name  # such a load may be stale
        assert not [x for x in instructions if x.startswith(("div.full", "div.approx", "sqrt.approx"))], name
        assert not [each for each in instructions if "tf32" in each], name
        assert kernel["barriers"] == (1 if "forward" in name else 2 if "wide" in name else 3), name
        if "wide" in name:
            assert not products, name
        elif "float32" in name:
            assert not products and "fma.rn.f32" in instructions, name
        else:
            assert products and all(("bf16" if "bf16" in name else "f64.f64") in x for x in products), name
