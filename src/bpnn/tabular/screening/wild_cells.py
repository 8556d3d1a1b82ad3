"""Target values that the rest of the table cannot explain, such as a lost decimal point or -999.

They stand apart from all the other errors by a gap that no tail, however heavy, would leave by chance.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from bpnn.streaming.table import WEIGHT, WILD, with_hidden
from bpnn.support.arrays import Array
from bpnn.support.wording import listed
from bpnn.tabular.additive import additive_features, fit_additive, some_rows
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.preprocessing.columns import as_floats, as_matrix
from bpnn.tabular.preprocessing.features import Scaled, encode
from bpnn.tabular.preprocessing.learning import learn_inputs

FEWEST_ROWS, EXTREMES = 15, 500  # of a long table, so many at each end join a sample
MOST_WILD, MOST_OF_FEW, MOST_CODES = 0.05, 0.1, 0.2  # shares of the rows; the second, up to FEW cells
FEW, FEWEST_FOR_A_LIMIT = 10, 5
CODE = re.compile(r"-?(9{2,}(\.9+)?|8{3,}|7{3,}|3276[78]|65535)|-1")
LEAST_GAP, CHANCE = math.log(3), 1e-4
DEVIATIONS = 3  # of the other values. A smaller error does little harm.
FAR_INPUT = 6  # scales
IN_TRAINING = (
    "Nothing is learned from their rows. Correct them or, if they are right, keep them with --keep-wild "
    "(keep_wild=True)."
)
IN_TESTING = "The figures are given without their rows, and with them."


def mark_wild_cells(
    dataset: Dataset, row_numbers: Callable[[pd.Index], Sequence[object]], advice: str
) -> tuple[Dataset, list[str]]:
    """Return the dataset with the column `WILD`, if any row has a wild cell, and notes that name them."""
    mark, notes = find_wild_rows(dataset, row_numbers, advice)
    return dataset.then(mark) if notes else dataset, notes


def find_wild_rows(
    dataset: Dataset, row_numbers: Callable[[pd.Index], Sequence[object]], advice: str
) -> tuple[Callable[[pd.DataFrame], pd.DataFrame], list[str]]:
    """Return a function that adds the column `WILD` to any of the table's blocks, and the notes."""
    names = [name for name in dataset.tasks if name not in dataset.class_targets]
    if not names or len(dataset.frame) < FEWEST_ROWS:
        return lambda rows: rows, []
    positions = some_rows(len(dataset.frame))
    sample = frame = dataset.frame.iloc[positions]
    is_whole = not dataset.blocks and len(sample) == len(dataset.frame)
    if not is_whole:
        extremes = sample[:0]
        for own in dataset.map(partial(_extremes, names)):
            extremes = _extremes(names, pd.concat([extremes, own]))
        frame = pd.concat([sample, extremes])
    limits, masks = {}, {}
    for name, is_wild in find_wild_cells(frame, dataset.inputs, names, len(sample)).items():
        y = as_floats(frame[name])
        low, high = y[~is_wild].min(), y[~is_wild].max()
        # Rows that were not looked at are wild if they are nearer to the wild values than to the others.
        below, above = y[y < low].max(initial=-np.inf), y[y > high].min(initial=np.inf)
        limits[name], masks[name] = (below / 2 + low / 2, above / 2 + high / 2), is_wild
    if not masks:
        return lambda rows: rows, []

    def is_wild_in(rows: pd.DataFrame, name: str) -> Array:
        y, (low, high) = as_floats(rows[name]), limits[name]
        return masks[name] if is_whole else (y < low) | (y > high)

    def wild_cells_in(name: str, rows: pd.DataFrame) -> pd.Series:
        return rows[name][is_wild_in(rows, name)]

    notes: list[str] = []
    for name in masks:
        cells = pd.concat(dataset.map(partial(wild_cells_in, name)))
        some = zip(row_numbers(cells.index[:10]), as_floats(cells[:10]), strict=True)
        if len(cells):
            where = listed([f"{value:g} in row {row}" for row, value in some], total=len(cells))
            notes.append(f"The other rows cannot explain these values of {name!r}: {where}. {advice}")
    return lambda rows: with_hidden(rows, WILD, np.any([is_wild_in(rows, n) for n in masks], axis=0)), notes


def _extremes(names: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    count = max(EXTREMES // len(names), 20)
    if len(frame) <= 2 * count:
        return frame
    orders = [as_floats(frame[name]).argpartition([count, -count]) for name in names]
    return frame.iloc[np.unique([[*order[:count], *order[-count:]] for order in orders])]


def find_wild_cells(
    frame: pd.DataFrame, inputs: list[str], names: Sequence[str], n_sampled: int
) -> dict[str, Array]:
    """Return a mask for each target that has any. The first `n_sampled` rows are a fair sample."""

    @cache
    def encoded() -> tuple[Array, Array]:
        columns, features, *_ = learn_inputs(frame[inputs][:n_sampled])
        matrix, numbers = as_matrix(columns, frame), [f for f in features if isinstance(f, Scaled)]
        basis = additive_features(features, matrix[:n_sampled])
        return encode(basis, matrix, float), encode(numbers, matrix, float)

    found, weight = {}, frame[WEIGHT].to_numpy(float) if WEIGHT in frame else np.ones(len(frame))
    for name in names:
        y = as_floats(frame[name])
        is_wild, is_real = np.zeros((2, len(y)), bool)
        for code in _codes(y, n_sampled):
            # A price may be 99. But -999 is a gap, even if the inputs tell where it occurs.
            (is_real if code > 0 and _follows(encoded()[0], y == code) else is_wild)[y == code] = True
        y = y / 4  # so that no difference overflows
        shares = [0.03, 0.97, MOST_OF_FEW, 1 - MOST_OF_FEW, 0.5]
        *ends, middle = np.quantile(y[:n_sampled][~is_wild[:n_sampled]], shares, method="nearest")
        low, high = ends[2:] if ends[1] - ends[0] > 4 * (ends[3] - ends[2]) > 0 else ends[:2]
        if high > low and np.abs(y[~is_wild] - middle).max() > (high - low) * DEVIATIONS / 6:
            (B, Z), scale = encoded(), high - low
            suspects = _stand_apart(B, y / scale, np.array([low, high]) / scale, ~is_wild, n_sampled, weight)
            for value in np.unique(y[suspects & (y > 0)]):  # slips differ, but a limit or a time-out recurs
                is_real[y == value] |= len(np.unique(B[y == value], axis=0)) >= FEWEST_FOR_A_LIMIT
            suspects &= ~is_real
            is_wild |= suspects & ~_are_explained(suspects, B, Z)
        if is_wild.any():
            found[name] = is_wild
    return found


def _codes(y: Array, n_sampled: int) -> Iterator[float]:
    """A number such as -999 or 9999 that lies far outside the others, or alone below 0, stands for a gap."""
    values = np.unique(y)
    outer = np.union1d(values[:3], values[-3:]).tolist()
    codes = [v for v in outer if CODE.fullmatch(str(v).removesuffix(".0"))]
    codes = [code for code in codes if (y[:n_sampled] == code).mean() <= MOST_CODES]
    others = y[~np.isin(y, codes)]
    for code in codes if len(others) else ():
        gap, spread = max(others.min() - code, code - others.max()), np.ptp(np.quantile(others, [0.01, 0.99]))
        is_alone = code < 0 <= others.min() and (code != -1 or others.min() > 0)
        if is_alone or (code != -1 and gap > spread * (1 if (y == code).sum() > 2 else 5)):
            yield code


def _follows(B: Array, mask: Array) -> bool:
    """Whether the inputs tell which rows are in the mask."""
    coefficients, intercept = fit_additive(B, mask[:, None].astype(float))
    unexplained = (mask - B @ coefficients[:, 0] - intercept).var() / mask.var()
    is_told = mask.sum() >= FEWEST_FOR_A_LIMIT and unexplained < 0.7
    return bool(is_told or _are_explained(mask, B, B[:, :0])[mask].all())


def _stand_apart(B: Array, y: Array, ends: Array, usable: Array, n_sampled: int, weight: Array) -> Array:
    """Look for a gap among the errors, and for positive values among their ratios too."""
    values, counts = np.unique(y[:n_sampled], return_counts=True)
    # Beside the zeros of a table of claims, every claim would stand apart.
    tested = usable & (weight > 0) & ((y != values[counts.argmax()]) | (counts.max() < 0.2 * n_sampled))
    fitted, found = np.flatnonzero(usable[:n_sampled]), np.zeros(len(y), bool)
    scales = [(y, ends)] + [(np.log(np.abs(y) + 1e-300), np.log(np.abs(ends) + 1e-300))] * bool(
        y[usable].min() > 0
    )
    most = len(y) - n_sampled + max(MOST_WILD * n_sampled, min(MOST_OF_FEW * n_sampled, FEW))
    for number, (t, limits) in enumerate(scales):
        coefficients, intercept = fit_additive(B[fitted], t[fitted, None].clip(*limits))
        expected = B @ coefficients[:, 0] + intercept
        errors = np.abs(y - (np.exp(expected.clip(*limits)) if number else expected))
        # A rate that was measured over a short exposure has little weight, and much noise.
        lightness = np.log(np.clip(weight / weight.mean(), 1e-300, 1))
        sizes = (t - expected if number else np.log(errors + 1e-300)) + lightness
        suspects = tested & (sizes >= _threshold(sizes[tested], most))
        with np.errstate(over="ignore"):
            found |= suspects & (errors > DEVIATIONS * y[fitted][~suspects[fitted]].std())
    return found


def _threshold(sizes: Array, most: float) -> float:
    """Return the least of the logarithms that lie above a gap, or infinity.

    In a Pareto tail, the k-th gap between them times k is exponential, with one mean for all k (Hill, 1975).
    """
    ordered = np.unique(sizes.round(9))[::-1]  # copies of a row count once
    gaps, n_after = -np.diff(ordered), min(len(ordered) // 3, 50)
    spacings = gaps * np.arange(1, len(ordered))
    for k in np.flatnonzero(gaps[: min(max(int(most), 2), len(ordered) // 4)] > LEAST_GAP)[::-1]:
        if n_after >= 4 and n_after * np.log1p(spacings[k] / spacings[k + 1 :][:n_after].sum()) > -math.log(
            CHANCE
        ):
            return float(ordered[k] - LEAST_GAP / 2)
    return math.inf


def _are_explained(suspects: Array, B: Array, Z: Array) -> Array:
    """They are if they have a corner of the inputs or a level nearly to themselves, or an extreme input."""
    own = np.unique(B[suspects], axis=0)
    if len(own) > 2 and B.size:
        inside = (own.min(axis=0) <= B) & (own.max(axis=0) >= B)
        corner = inside[:, inside.sum(axis=0).argmin()]
        count = (inside & corner[:, None]).sum(axis=0).min()
        chance = 2 * math.log(B.shape[1] * len(own)) + (len(own) - 1) * math.log(count / len(B))
        if count <= 4 * suspects.sum() and chance < math.log(0.01):
            return suspects
    reach = np.maximum(np.quantile(np.abs(Z), 0.99, axis=0), FAR_INPUT / 2) if Z.size else 1.0
    found = np.asarray((np.abs(Z) > 1.5 * reach).any(axis=1))
    for column, their_values in zip(B.T, own.T, strict=True):  # a rare level that several of them share
        for value, count in zip(*np.unique(their_values, return_counts=True), strict=True):
            if count > 1 and (has := column == value).sum() <= 2 * (has & suspects).sum():
                found |= has
    return found
