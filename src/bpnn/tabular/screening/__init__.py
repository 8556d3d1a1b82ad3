"""Looking a table over before training: leaks, wild cells, and rows that are not independent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import pandas as pd

from bpnn.solvers.blas import one_blas_thread
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.screening.dependence import choose_split_rule, with_copies_in_one_group
from bpnn.tabular.screening.leaks import earlier_predictions, twins
from bpnn.tabular.screening.wild_cells import IN_TRAINING, mark_wild_cells


@one_blas_thread()
def screen(
    dataset: Dataset,
    split: str | None,
    keep: Collection[str] = (),
    row_numbers: Callable[[pd.Index], Sequence[object]] = list,
    *,
    keep_wild: bool = False,
) -> tuple[Dataset, list[str]]:
    """Return the dataset to split and train on, and notes. `split` is "random", "ordered", None to choose,
    or "given" if the user picks the held-out rows.

    The columns in `keep` stay inputs whatever they look like.
    """
    leaks = {name: why for name, why in earlier_predictions(dataset).items() if name not in keep}
    if leaks and len(leaks) < len(dataset.inputs):
        names = list(leaks)
        dataset = replace(
            dataset.then(lambda rows: rows.drop(columns=names)), left_out={**dataset.left_out, **leaks}
        )
    dataset, wild = (dataset, []) if keep_wild else mark_wild_cells(dataset, row_numbers, IN_TRAINING)
    dataset = with_copies_in_one_group(dataset)
    rule, dependent = choose_split_rule(dataset.without_wild_cells(), split)
    return replace(dataset, rule=rule), [*twins(dataset), *wild, *dependent * (split != "given")]
