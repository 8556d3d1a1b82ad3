"""Forks, and the kernel cache that processes share."""

import os

import pytest

from bpnn.engines.cpu.codegen import compiler

FULL = compiler.MOST_KERNELS
FIT = """
import hashlib, os, sys, threading, warnings
import numpy as np
import bpnn
from bpnn.engines.cpu.codegen import compiler

warnings.simplefilter("ignore")
compiled, optimised = [], compiler.optimised
compiler.optimised = lambda *variant: compiled.append(variant) or optimised(*variant)
X = np.random.RandomState(0).randn(300, 4)

def fit(hidden="tanh", **settings):
    net = bpnn.Network([4, 6, 1], hidden, n_jobs=2)
    net.train(X, X[:, 0] > 0, **{"epochs": 3} | settings)
    return hashlib.sha256(net.forward(X).tobytes()).hexdigest()
"""
FORKS = """
import faulthandler

def in_child(function):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(600, exit=True)  # a deadlock fails the test
        os.write(writing, str(function()).encode())
        os._exit(0)
    os.close(writing)
    assert os.waitpid(child, 0)[1] == 0
    return os.read(reading, 999).decode()

def beside(work):
    threading.Thread(target=work, daemon=True).start()
"""
ONE_FIT = FIT + "print(fit()); print(len(compiled))"


def test_a_fork_while_another_thread_compiles(tmp_path, run):
    script = """
expected = fit()
thread = threading.Thread(target=lambda: [fit(name) for name in ("silu", "relu", "sigmoid")])
thread.start()
forks = [in_child(fit)]
while thread.is_alive():
    forks.append(in_child(fit))
print(len(forks) > 2, set(forks) == {expected}, in_child(lambda: fit("identity")) == fit("identity"))
"""
    assert run(FIT + FORKS + script, BPNN_CACHE_DIR=tmp_path) == ["True True True"]


def test_a_fork_while_other_threads_fit(run):
    script = """
from threadpoolctl import threadpool_info, threadpool_limits

def unseeded():
    return bpnn.MLPClassifier(3, max_iter=300, tol=0, batch_size=2).fit(X, X[:, 0] > 0).n_layers_

def wide():
    bpnn.Network([4, 300, 300, 1], n_jobs=2).train(X, X[:, 0] > 0, epochs=10)

def everything():
    limits = [pool["num_threads"] for pool in threadpool_info()]
    return limits, fit(solver="lm"), fit(batch_size=7, shuffle=True), unseeded(), wide()

everything()
threadpool_limits(2)
expected = str(everything())
print(in_child(everything) == expected)
inside = threading.Event()
beside(lambda: fit(solver="lm", callback=lambda _: inside.set() or threading.Event().wait()))
inside.wait()
for work in (unseeded, wide):
    beside(lambda work=work: [work() for _ in iter(int, 1)])
print({in_child(everything) for _ in range(6)} == {expected})
os._exit(0)
"""
    assert run(FIT + FORKS + script) == ["True", "True"]


def test_a_fork_while_another_thread_lays_out_a_plan(run):
    script = """
from bpnn.engines.cpu.program import Program

class Stuck(dict):
    def items(self):
        inside.set()
        threading.Event().wait()

inside, program = threading.Event(), Program(compiler.host(), "d", 1)
program.buffers = Stuck()
beside(lambda: program.starts)
inside.wait()
print(len(in_child(fit)))
"""
    assert run(FIT + FORKS + script) == ["64"]


def test_processes_fill_one_cache_together_and_mend_it(tmp_path, start, run):
    def together():
        racers = [start(FIT + "input('ready\\n'); print(fit())", BPNN_CACHE_DIR=folder) for _ in range(2)]
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            print(file=racer.stdin, flush=True)
        return {racer.communicate()[0].strip() for racer in racers}

    folder = tmp_path / "not" / "yet"
    (result,) = together()
    assert run(ONE_FIT, BPNN_CACHE_DIR=folder) == [result, "0"]
    files = {path: path.read_bytes() for path in folder.iterdir()}
    assert len(files) > 5 and not list(folder.glob(".*"))
    for number, (path, code) in enumerate(files.items()):
        flipped = code[:200] + bytes([code[200] ^ 1]) + code[201:]
        path.write_bytes([b"", code[:-1], flipped, bytes(len(code))][number % 4])
    assert together() == {result}
    assert {path: path.read_bytes() for path in folder.iterdir()} == files


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path, run):
    result, _ = run(ONE_FIT, BPNN_CACHE_DIR="cache")
    (files := sorted((tmp_path / "cache").iterdir())).pop().unlink()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(f"{full}\n{ONE_FIT}", BPNN_CACHE_DIR="cache") == [result, "1"]
    tmp_path.chmod(0o755)
    (tmp_path / "cache").chmod(0o555)
    as_user = "if os.getuid() == 0: os.setuid(65534)"  # root may write anywhere
    script = (
        f"{FIT}\nbpnn.Network([1, 1])\nimport threadpoolctl\n{as_user}\nprint(fit()); print(len(compiled))"
    )
    assert run(script, BPNN_CACHE_DIR="cache") == [result, "1"]
    assert sorted((tmp_path / "cache").iterdir()) == files


@pytest.mark.parametrize(
    ("count", "kept"), [(FULL, range(FULL)), (FULL + 1, [0, *range(FULL // 2 + 2, FULL + 1)])]
)
def test_a_full_cache_loses_its_oldest_kernels_and_nothing_else(tmp_path, monkeypatch, count, kept):
    monkeypatch.setenv("BPNN_CACHE_DIR", str(tmp_path))
    names, others = [compiler.kernel_name(str(age)) for age in range(count)], ["kernel_notes.txt", "thesis"]
    for written, name in enumerate(others + names):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (2 * FULL if name == names[0] else written, written))  # one was read lately
    compiler.write_cached(new := compiler.kernel_name("new"), b"code")
    assert {path.name for path in tmp_path.iterdir()} == {new, *others, *(names[age] for age in kept)}
    assert compiler.read_cached(new) == b"code"
