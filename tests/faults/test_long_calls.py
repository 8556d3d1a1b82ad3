"""Ctrl-C reaches the engine while it compiles, and inside a call of any length."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

from bpnn.engines.cancellation import cancel_when
from bpnn.engines.cpu import CpuEngine, curvature, engine, layout
from bpnn.engines.cpu.codegen import compiler
from bpnn.engines.interface import Descent, Rows, Steps
from bpnn.nn import optimizers
from bpnn.nn.initializers import initialize
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss


def task_of(sizes, n_rows, n_jobs=2):
    rng = np.random.RandomState(0)
    architecture = Architecture.mlp(sizes, ("tanh",) * (len(sizes) - 1))
    rows = Rows(*(rng.randn(n_rows, width).astype("f") for width in (sizes[0], sizes[-1])))
    task = CpuEngine(n_jobs).task(architecture, Loss("squared"), rows)
    return task, initialize("glorot", architecture, rng, "f")


def stepper_of(task, parameters, batch_size, **options):
    order, state = np.arange(task.spec.n_rows, dtype=np.uint32), np.zeros((2, len(parameters)), "f")
    stepper = task.stepper(Descent(parameters, optimizers.adam(), tuple(state), batch_size, order, **options))
    return stepper, state


def interrupted(bound, call):
    """Send Ctrl-C as soon as native code has added up some loss. Return that loss, as the call ended."""
    sums, main, ended = bound.view(bound.program.sums), threading.get_ident(), threading.Event()

    def watch():
        while not sums.any():
            if ended.wait(0.001):
                return
        signal.pthread_kill(main, signal.SIGINT)

    sums[...], threads = 0, threading.active_count()
    (watcher := threading.Thread(target=watch)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        ended.set()
        watcher.join()
    assert threading.active_count() == threads
    return sums.sum()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_long_step_is_given_up_and_changes_nothing(n_jobs):
    task, parameters = task_of((2, 1000, 1000, 1), 2_000_000, n_jobs)  # a minute's work
    (stepper, state), before = stepper_of(task, parameters, 2_000_000), parameters.copy()
    interrupted(stepper.bound, lambda: stepper(0, Steps(np.ones(1))))
    assert np.array_equal(parameters, before) and not state.any()


@pytest.mark.parametrize("call", ["step", "pass"])
def test_a_fit_on_another_thread_gives_up_when_told_to(call):
    task, parameters = task_of((2, 1000, 1000, 1), 2_000_000)
    stepper, _ = stepper_of(task, parameters, 2_000_000)

    @cancel_when(lambda: True)
    def work():
        return stepper(0, Steps(np.ones(1))) if call == "step" else task.loss(parameters)

    with ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(work).exception(), KeyboardInterrupt)


def test_a_long_gauss_newton_call_is_given_up_and_the_task_is_still_good():
    task, parameters = task_of((20, 40, 10), 2000)
    loss, _, matrix = task.gauss_newton(parameters)
    (bound,), expected = task._bound.values(), matrix.copy()
    assert interrupted(bound, lambda: task.gauss_newton(parameters)) < loss / 1.01
    assert np.array_equal(task.gauss_newton(parameters)[2], expected)


@pytest.mark.parametrize("batch_size", [64, 3001])
def test_calls_that_can_be_stopped_give_the_same_bits(batch_size, monkeypatch):
    def result():
        task, parameters = task_of((5, 70, 2), 3001)
        shuffler = np.random.RandomState(0)
        stepper, _ = stepper_of(task, parameters, batch_size, shuffler=shuffler, measure_epochs=True)
        logs = [stepper(0, Steps(np.full(50, 0.01))) for _ in range(2)]
        return parameters.tobytes(), np.array(logs).tobytes(), stepper.has_long_ends

    *expected, was_long = result()
    monkeypatch.setattr(layout, "CALL_PRODUCTS", 1)
    monkeypatch.setattr(engine, "LONG_SHUFFLE", 1)
    assert not was_long and result() == (*expected, True)


def test_ctrl_c_in_one_of_llvmlites_finalisers_is_not_lost(tmp_path, monkeypatch):
    def kernel(k):
        pass

    finalise, handler = llvm.ffi.ObjectRef.__del__, signal.getsignal(signal.SIGINT)
    monkeypatch.setenv("BPNN_CACHE_DIR", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(
            llvm.ffi.ObjectRef, "__del__", lambda self: signal.raise_signal(signal.SIGINT) or finalise(self)
        )
        compiler.kernel_address(compiler.host(), kernel)
    assert compiler.kernel_address(compiler.host(), kernel) and signal.getsignal(signal.SIGINT) is handler


def test_the_gauss_newton_plan_does_not_grow_with_inputs_times_outputs():
    def words(*sizes):
        return len(curvature.gauss_newton_plan(task_of(sizes, 2000)[0].spec, 2).words)

    assert words(31, 32) < 2 * words(1023, 1)  # as many weights
