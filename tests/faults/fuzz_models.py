"""Damage the stored models at random, and use whatever still opens. Only bpnn's own errors may come out.

    python -m tests.faults.fuzz_models FIRST_SEED COUNT

It prints each new fault with its seed, and exits with 1 if there was one.
"""

import contextlib
import copy
import faulthandler
import io
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import bpnn
from bpnn.cli import app
from bpnn.exporting import SUFFIXES
from bpnn.nn.activations import ACTIVATIONS
from bpnn.storage import loading, model_file
from tests.stored.samples import METHODS, SAMPLES, as_inputs, notes_on

CPU_SECONDS, MOST_BYTES = 20, 2**30  # for one file; none is as large as a megabyte
STRANGE = [
    *(None, True, False, 0, 1, -1, 2, 3, 7, 10**5, 2**31, 2**63, -(2**64), 10**30, 10**400),
    *(0.0, 0.5, 1.0, -2.5, 5e-324, 1e-300, 1e30, 1.7e308, -1.7e308, float("inf"), float("nan")),
    *(
        "",
        " ",
        "x",
        "1",
        "\0",
        "\ud800",
        "\x1b[2J",
        "*/ %s {0} [/]",
        "é" * 5000,
        "float16",
        "U999999999",
        "O",
    ),
    *([], {}, [[]], [None], [0], [1.5], ["x"], ["a", 1], [[1, 2], [3, 4]], {"x": 1}, [10**9, 10**9]),
    *("datetime64[D]", "bool", "int8", "number", "text", "date", "regression", "classification"),
    *ACTIVATIONS,
]


class Seed:
    """A stored model, with a blend cut down to a member an encoding so that a case is quick."""

    def __init__(self, path):
        self.inputs = as_inputs(notes_on(path)["inputs"])
        self.kind, self.description, self.arrays = model_file.read_model(path)
        if len(members := self.description.get("members", ())) > 3:
            kept = list({member["encoding"]: index for index, member in enumerate(members)}.values())
            for each in (members, self.description["record"]["networks"]):
                each[:] = [each[index] for index in kept]
            self.arrays = {
                name.replace(str(old), str(new), 1): array
                for new, old in enumerate(kept)
                for name, array in self.arrays.items()
                if name.startswith(f"members.{old}.")
            }


def places(node, label=()):
    """Yield (label, parent, key). The items of a list share a label, so a long one is no likelier."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        own = (*label, key if isinstance(key, str) else 0)
        yield own, node, key
        if isinstance(child, dict | list):
            yield from places(child, (*own, str(child.get("type"))) if isinstance(child, dict) else own)


def change_description(description, rng):
    by_label, spares_record = defaultdict(list), rng.random() < 0.7
    for label, *place in places(description):
        if not (spares_record and "record" in label[:-1]):
            by_label[label].append(place)
    (parent, key), (other, other_key) = (rng.choice(rng.choice(list(by_label.values()))) for _ in range(2))
    old, way = parent[key], rng.random()
    if way < 0.1:
        del parent[key]
    elif way < 0.2:
        parent[key] = copy.deepcopy(other[other_key])
    elif way < 0.25:
        parent[key] = [old]
    elif way < 0.55 and isinstance(old, list):
        ways = [old[::-1], old[1:], old[:1], old + copy.deepcopy(old[:1]), [[each] for each in old]]
        ways += [{str(each): each for each in old}, "x" * len(old), [rng.choice(STRANGE)] * len(old)]
        parent[key] = copy.deepcopy(rng.choice(ways))
    elif way < 0.55:
        parent[key] = copy.deepcopy(rng.choice([v for v in STRANGE if type(v) is type(old)]))
    else:
        parent[key] = copy.deepcopy(rng.choice(STRANGE))


def change_array(arrays, rng):
    array = arrays.pop(name := rng.choice(sorted(arrays)))
    changed = rng.choice(
        [
            *(None, array.T, array.ravel(), array[None], array[:0], np.zeros(()), np.zeros((2**40, 0))),
            array.astype(rng.choice(["float16", "float32", "float64", "int64", "uint8", "bool"])),
            np.full(array.shape, rng.choice([0, 1e-44, 3e38, -3e38, np.inf, np.nan])).astype(array.dtype),
            array * rng.choice([1e4, -1e30, 1e300]),
        ]
    )
    if changed is not None:
        arrays[name] = changed


def change_bytes(content, rng):
    content, header_end = bytearray(content), 8 + int.from_bytes(content[:8], "little")
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(rng.choice([12, header_end, len(content)]) or 1)
        digit = bytes([rng.choice(b"0123456789")])
        content[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.choice([digit, digit, rng.randbytes(1), b""])
    return bytes(content)


def change_header(content, rng):
    """Change safetensors' own table of arrays, or the envelope, and keep the file's framing sound."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    if rng.random() < 0.3:
        header[rng.choice(sorted(header))]["dtype"] = rng.choice(["BF16", "F8_E4M3", "I64", "C64", "U32"])
    elif rng.random() < 0.5:
        change_description(header, rng)
    else:
        envelope = json.loads(header["__metadata__"]["bpnn"])
        del envelope["text_sha256"]
        envelope[rng.choice([*envelope, "text_sha256"])] = rng.choice(STRANGE)
        header["__metadata__"]["bpnn"] = rng.choice([json.dumps(envelope)] * 9 + ["[" * 10**5])
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + content[end:]


def write_damaged(path, seed, rng):
    kind, description, arrays = seed.kind, copy.deepcopy(seed.description), dict(seed.arrays)
    way = rng.choices(["description", "array", "kind", "bytes", "header"], [70, 10, 2, 10, 8])[0]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if way == "description":
            change_description(description, rng)
        elif way == "array":
            with contextlib.suppress(IndexError, MemoryError, ValueError):  # of an array changed before
                change_array(arrays, rng)
    if way == "kind":
        kind = rng.choice(list(loading._CLASSES))
    model_file.write_model(path, kind, description, arrays)  # with checksums that match
    if way in ("bytes", "header"):
        path.write_bytes((change_bytes if way == "bytes" else change_header)(path.read_bytes(), rng))


def command(*arguments):
    """Not through `main`, which would hide a MemoryError."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(out):
        app([*map(str, arguments)], standalone_mode=False)


def uses(path, seed, rng):
    """Yield (name, function) for each thing to try."""
    model, inputs = bpnn.load(path), seed.inputs
    if type(model).__name__.startswith("MLP"):  # other names would get scikit-learn's own error
        inputs = pd.DataFrame(np.asarray(inputs), columns=getattr(model, "feature_names_in_", None))
    for name in METHODS:
        if hasattr(model, name):
            yield name, lambda name=name: getattr(model, name)(inputs)
    yield "repr", lambda: repr(model)
    yield "save", lambda: model.save(path.with_name("again.bpnn"))
    yield "inspect", lambda: command("inspect", path, *rng.choice([[], ["--json"]]))
    yield "export", lambda: command("export", path, "--out", path.with_suffix(rng.choice(list(SUFFIXES))))
    if "members" in seed.description:
        pd.DataFrame(seed.inputs).to_csv(rows := path.with_name("rows.csv"), index=False)
        extra = rng.choice([[], ["--json"], ["--interval", "0.5"]])
        yield "bpnn predict", lambda: command("predict", path, rows, *extra)


def fuzz(numbers, folder):
    """Return how often each use succeeded, and for each distinct fault the first seed that shows it."""
    seeds, counts, faults, path = [Seed(path) for path in SAMPLES], Counter(), {}, folder / "model.bpnn"

    @contextlib.contextmanager
    def watching(name, number):
        try:
            yield
            counts[name] += 1
        except bpnn.BpnnError:
            counts["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in Rust is not an Exception
            own = [f for f in traceback.extract_tb(error.__traceback__) if "/bpnn/" in f.filename][-1]
            fault = f"{type(error).__name__} at {own.filename.rpartition('/bpnn/')[2]}:{own.lineno}"
            if faults.setdefault(fault, number) == number:
                print(f"seed {number}, {name}: {fault}: {str(error)[:150]!a}", flush=True)

    for number in numbers:
        rng = random.Random(number)
        write_damaged(path, seed := rng.choice(seeds), rng)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        with watching("load", number):
            for name, use in uses(path, seed, rng):
                with watching(name, number):
                    use()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        assert peak < MOST_BYTES, f"seed {number} took {peak:,} bytes"
    return counts, faults


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # a hang, even in native code, ends the process
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        counts, faults = fuzz(range(first, first + count), Path(folder))
    print(json.dumps(counts))
    sys.exit(bool(faults))
