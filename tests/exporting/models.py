"""Models to export, with random weights: what is tested is the arithmetic, not the fit."""

import dataclasses

import numpy as np
import pandas as pd

from bpnn.engines.perceptron import Perceptron
from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.tabular.model import Member, Source, TableModel
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.preprocessing.features import (
    Clipped,
    Cycle,
    MissingIndicator,
    OneHot,
    Ramps,
    Rank,
    Scaled,
    Signature,
    width_of,
)
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget

AWKWARD = [
    "<b>",
    "*/ x /*",
    "what??/",
    'say "hi" \'there\' """',
    "back\\",
    "two\nlines",
    "100% a_b #1 $x & {y} ~^",
    "温度",
    "=1+1",
    "<r><t>rich</t></r>",
    "%}",
    "a*",
    "Δθ °C",
]
COLUMNS = [
    Column(AWKWARD[0], "number"),
    Column(AWKWARD[1], "text", AWKWARD),
    Column(AWKWARD[5], "date"),
    Column(AWKWARD[8], "number"),
    Column(AWKWARD[7], "text", ["a", "A", "3"]),
    Column(AWKWARD[4], "number"),
]
FEATURES = [
    Scaled(0, 3.0, 2.0, -2.5, 10.0),
    MissingIndicator(0),
    OneHot(1, (np.arange(1, len(AWKWARD) + 1) / 100).tolist()),
    Scaled(2, 19_800.123, 400.0, -10.0, 10.0),
    Cycle(2, 1.0),
    Cycle(2, 365.2425),
    Scaled(3, 100_000.3, 7.0, -10.0, 2.5),
    Signature(1, 5, [0.7, 2.9], 0.5),
    OneHot(4, [0.5, 0.25, 0.25]),
    MissingIndicator(4),
    Rank(0, [-4.0, 0.5, 1.0, 9.0], 1.4, 0.8),
    Rank(3, [99_990.0, 100_001.5], 0.5, 2.0),
    Ramps(3, [99_970.0, 99_999.0, 100_004.0, 100_020.0], [0.8, 0.5, 0.2], 1.5),
    Clipped(0, 3.0, 2.0, -2.5, 10.0, -1.0, 7.5),
    Scaled(5, -1e-8, 3e-9, -10.0, 10.0),
]
TARGETS = [
    RegressionTarget(AWKWARD[2], 5.0, 2.0, errors=[0.25 * n for n in range(1, 20)], has_floor=True),
    ClassificationTarget(AWKWARD[3], sorted(AWKWARD), sorted(AWKWARD), sharpness=1.3),
    RegressionTarget(AWKWARD[6], -1.0, 0.5, criterion="log", top=-1.0),
    ClassificationTarget("fails", [0, 1], ["0", "1"], sharpness=0.8, factors=[1.0, 0.3]),
]
GROUPS = [([2, 0], "identity"), ([1], "softmax"), ([3], "sigmoid")]


def raw_rows(count=24):
    """With gaps, unseen levels and outliers. Every number is exactly a float32."""
    rng = np.random.default_rng(0)
    numbers = [rng.normal(3, 8, count), rng.normal(1e5, 20, count), rng.normal(-1e-8, 3e-9, count)]
    first, second, third = (values.astype(np.float32).astype(float) for values in numbers)
    first[:2] = 2.0**40, -(2.0**20)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(3 * rng.integers(-4000, 4000, count), "h")
    cells = [
        first,
        np.resize([*AWKWARD, "abc"], count),
        dates,
        second,
        np.resize(["A", "a", "3", "b"], count),
        third,
    ]
    frame = pd.DataFrame(dict(zip((column.name for column in COLUMNS), cells, strict=True)))
    return frame.mask(np.eye(count, len(COLUMNS), len(COLUMNS) - count, dtype=bool))


def as_codes(model, frame):
    """The calling convention, written out apart from the product's own code."""
    columns = []
    for column in sorted(model.columns, key=lambda column: list(frame).index(column.name)):
        cells = frame[column.name]
        if column.kind == "text":
            codes = {level: code for code, level in enumerate(column.levels)}
            cells = cells.map(lambda cell, codes=codes: codes.get(str(cell), -1), na_action="ignore")
        elif column.kind == "date":
            cells = (cells - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        columns.append(cells.to_numpy(float))
    return np.column_stack(columns)


def expected(model, frame):
    return np.column_stack(model.estimates(frame))


def perceptron(rng, sizes, activations, dtype, embedding=None):
    architecture = Architecture.mlp(sizes, activations, embedding)
    return Perceptron(architecture, rng.normal(0, 0.3, architecture.n_parameters).astype(dtype))


def plain_model():
    rng, members = np.random.default_rng(1), []
    for targets, output in GROUPS:
        sizes = (width_of(FEATURES), 4, sum(TARGETS[index].width for index in targets))
        members.append(
            Member(perceptron(rng, sizes, ("silu", output), float), 0, targets, [1.0] * len(targets))
        )
    return TableModel(
        COLUMNS, [FEATURES], members, TARGETS, Source([part.name for part in COLUMNS + TARGETS])
    )


def blended_model():
    """Members of both dtypes and two encodings, some embedded, with the columns out of the file's order."""
    rng, members = np.random.default_rng(2), []
    encodings = [FEATURES, sorted(FEATURES[:-1], key=lambda feature: not isinstance(feature, Scaled))]
    kinds = [
        (0, np.float64, None),
        (1, np.float32, PeriodicEmbedding(3)),
        (1, np.float32, PeriodicEmbedding(1, 2, 1)),
    ]
    for targets, output in GROUPS:
        for encoding, dtype, embedding in kinds:
            sizes = (width_of(encodings[encoding]), 24, 24, sum(TARGETS[index].width for index in targets))
            network = perceptron(rng, sizes, ("silu", "tanh", output), dtype, embedding)
            members.append(Member(network, encoding, targets, rng.uniform(0.2, 0.4, len(targets)).tolist()))
    source = Source([part.name for part in (*COLUMNS[::-1], *TARGETS)])
    return dataclasses.replace(plain_model(), encodings=encodings, members=members, source=source)
