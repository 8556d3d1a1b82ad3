"""Rows that sum up the data, told from data by their labels and by their arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bpnn.tables.cells import Cells, count, is_number

SUBTOTALS = {"subtotal", "sub-total", "sub total", "小计"}
TOTALS = SUBTOTALS | {
    "grand total",
    *["total", "totals", "totale", "sum", "summe", "gesamt", "合计", "总计", "总和"],
}
_MEANS = {"average", "avg", "mean", "mittelwert", "moyenne", "平均", "平均值", "均值"}
_STATISTICS = "median min max minimum maximum range count variance sd std stdev"
_STATISTICS += " 中位数 最大值 最小值 标准差 方差"
_ROUNDING = 0.05  # of a column's spread: a saved sheet has only the digits that it showed
_SUMMARIES = {*TOTALS, *_MEANS, *_STATISTICS.split(), "std dev", "std. dev", "standard deviation"}


def summary_word(label: str) -> str:
    """Return the label in lower case if it names a total or a statistic, or else an empty string."""
    word = label.lower().rstrip(" .:：")
    return word if word in _SUMMARIES else ""


class ColumnStats(NamedTuple):
    """What a row of totals is checked against. Those of two runs of rows add up."""

    n: int = 0
    total: float = 0.0
    scatter: float = 0.0  # the sum of squares about the mean
    terms: int = 0  # the numbers that are not 0
    largest: float = 0.0  # in size

    @classmethod
    def of(cls, numbers: Cells) -> "ColumnStats":
        if not count(numbers):
            return cls()
        values = np.asarray(numbers.drop_null(), float)
        with np.errstate(all="ignore"):
            total, largest = float(values.sum()), float(max(values.max(), -values.min()))
            scatter = float(np.einsum("i,i", *[values - total / len(values)] * 2))
        return cls(len(values), total, scatter, int(np.count_nonzero(values != 0)), largest)

    @property
    def mean(self) -> float:
        return self.total / max(self.n, 1)

    def plus(self, other: "ColumnStats") -> "ColumnStats":
        n, step = self.n + other.n, self.mean - other.mean
        scatter = self.scatter + other.scatter + step * step * self.n * other.n / max(n, 1)
        largest = max(self.largest, other.largest)
        return ColumnStats(n, self.total + other.total, scatter, self.terms + other.terms, largest)


def sums_up(word: str, pairs: Sequence[tuple[float, ColumnStats]]) -> bool:
    """Tell whether the numbers of a row so labelled are the sums or the means of the columns beside them."""
    columns = [(value, above) for value, above in pairs if above.n > 1]
    if word in TOTALS:  # which may hold the mean of a rate beside the sums
        sums = [abs(value - above.total) <= 0.01 * abs(above.total) for value, above in columns]
        return 2 * sum(sums) >= len(sums) > 0
    means = [
        abs(value - above.mean) <= _ROUNDING * (above.scatter / above.n) ** 0.5 + 1e-9 * abs(value)
        for value, above in columns
    ]
    return word in _MEANS and bool(means) and all(means)


def unlabelled_summary(columns: Sequence[Cells], earlier: Sequence[ColumnStats], follows_gap: bool) -> str:
    """Return "sums" or "means" if the last row of these typed columns holds those of the others, or "".

    A designed experiment ends with its centre point, so means must be the only row after a gap.
    """
    if _last_row_is("total", columns, earlier):
        return "sums"
    return "means" if follows_gap and _last_row_is("mean", columns, earlier) else ""


def _last_row_is(statistic: str, columns: Sequence[Cells], earlier: Sequence[ColumnStats]) -> bool:
    proofs, needed = 0.0, 1
    for cells, before in zip(columns, earlier, strict=True):
        if not cells[-1].is_valid:
            continue
        if not is_number(cells):
            needed = 2
            continue
        last, above = cells[-1].as_py(), before.plus(ColumnStats.of(cells[:-1]))
        if not abs(getattr(above, statistic) - last) <= 1e-6 * abs(last):
            return False
        if above.terms >= 4 and (statistic == "mean" or abs(last) > 2 * above.largest):
            # A few round numbers add up by chance: 10, 20, 30, 40, 100.
            proofs += 0.5 if above.terms < 10 and float(f"{last:.2g}") == last else 1
    return proofs >= needed
