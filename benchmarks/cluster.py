"""Training on one and on two Dask workers, against one core without Dask.

    python -m benchmarks.cluster [--rows N] [CASE]...

The workers are processes on this machine, with one thread each. A round's bytes are all those on the
loopback interface. Of lm's two kinds of round, the larger is shown.
"""

import argparse
import time
import warnings
from contextlib import ExitStack
from unittest import mock

import dask.array as da
import numpy as np
import psutil
from distributed import LocalCluster

import bpnn
from benchmarks.measure import describe_machine
from bpnn.distributed.rows import ClusterTask

INPUTS = 40
CASES = {  # hidden layers, solver, its dtype, epochs, and a share of the rows
    "adam": ([128, 128, 128], "adam", "float32", 2, 1.0),
    "adam-small": ([32], "adam", "float32", 3, 1.0),
    "lbfgs": ([32, 32], "lbfgs", "float64", 4, 1.0),
    "lm": ([10], "lm", "float64", 3, 0.2),
    "idle": ([4], "scg", "float64", 30, 0.001),  # nothing but the messages
}


def loopback_cluster(workers):
    """Given a host, Dask does not look for its own address by way of a public one.

    The scheduler serves HTTP even without a dashboard, so that gets an address too.
    """
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True, nowrap=False)
    return next(each.bytes_sent for name, each in counters.items() if name.lower().startswith("lo"))


def measure(case, X, y):
    """Return the weights, the seconds an epoch, and each round's seconds and bytes, after the first epoch."""
    hidden, solver, dtype, epochs, _ = CASES[case]
    network = bpnn.Network([INPUTS, *hidden, 1], "tanh", loss="squared", dtype=dtype, n_jobs=1)
    options = {"batch_size": 256, "shuffle": True, "learning_rate": 0.002} if solver == "adam" else {}
    ends, rounds, summed = [], [], ClusterTask.summed

    def watched(*arguments):
        started, sent = time.perf_counter(), loopback_bytes()
        result = summed(*arguments)
        if ends:
            rounds.append((time.perf_counter() - started, loopback_bytes() - sent))
        return result

    with mock.patch.object(ClusterTask, "summed", watched):
        network.train(
            X, y, solver, epochs=epochs, callback=lambda _: ends.append(time.perf_counter()), **options
        )
    weights = sum(array.size for array in (*network.weights, *network.biases))
    return weights, (ends[-1] - ends[0]) / (len(ends) - 1), rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rows", type=int, default=400_000)
    arguments = parser.parse_args()
    X = np.random.default_rng(0).standard_normal((arguments.rows, INPUTS), np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    print(describe_machine("distributed"))
    print("case        weights    rows workers  s/epoch  ms/round  kB/round")
    for workers in (0, 1, 2):
        with ExitStack() as stack:
            if workers:
                stack.enter_context(stack.enter_context(loopback_cluster(workers)).get_client())
            for case in arguments.cases:
                rows = round(CASES[case][-1] * len(X))
                given = da.from_array(X[:rows], chunks=(50_000, -1), name=False) if workers else X[:rows]
                weights, epoch, rounds = measure(case, given, y[:rows])
                line = f"{case:10} {weights:8,} {rows:7} {workers or 'none':>7} {epoch:8.3f}"
                if rounds:
                    largest = [each for each in rounds if each[1] > max(sent for _, sent in rounds) / 2]
                    seconds, sent = np.median(largest, axis=0)
                    line += f" {1000 * seconds:9.1f} {sent / 1000:9.0f}"
                print(line, flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sending large graph")  # the rows begin in this process
    main()
