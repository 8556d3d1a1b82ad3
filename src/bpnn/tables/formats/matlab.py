"""MAT-files: matrices that share a number of samples, set side by side."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from bpnn.errors import DataError, suggestion
from bpnn.tables import limits
from bpnn.tables.cells import TEXT, CellGrid
from bpnn.tables.formats.isolation import parse_isolated
from bpnn.tables.formats.matlab_loader import Matrices, load_matrices

_TARGET = re.compile(r"(?i)(^|[_.]|train|test)[ty](\d*$|[_.]|train|test)|targ|out|label|class|species")
_SAVE_AGAIN = "Save it again with save('data.mat', '-v7')."
_HELD_OUT = re.compile("test|valid(?:ation)?", re.IGNORECASE)


def read_matlab(path: Path, data: bytes, chosen: str | None, expected: Collection[str]) -> CellGrid:
    """`chosen` lists variables, with commas. `expected` column names settle which way a matrix lies."""
    if data.startswith(b"MATLAB 7.3"):
        raise DataError(f"{path} is a version 7.3 MAT-file. {_SAVE_AGAIN}")
    damaged = "is a damaged MAT-file ({cause}). " + _SAVE_AGAIN
    matrices, stored = parse_isolated(load_matrices, path, data, damaged=damaged)
    if not matrices:
        raise DataError(f"{path} holds no matrix. Save a MATLAB table with writetable(T, 'data.csv').")
    if chosen is None:
        # The default target is the last column, whatever order the variables were saved in.
        order = sorted(matrices, key=lambda name: bool(_TARGET.search(name)))
        # P_test beside P or P_train holds other rows, even if there are as many.
        stems = {_stem(name) for name in order if not _HELD_OUT.search(name)}
        order = [name for name in order if not (_HELD_OUT.search(name) and _stem(name) in stems)]
    else:
        order = [name.strip() for name in chosen.split(",")]
        if lacking := [name for name in order if name not in matrices]:
            hint = suggestion(lacking[0], matrices)
            raise DataError(f"{path} has no matrix {lacking[0]!r}; it has {', '.join(matrices)}.{hint}")
    shared = Counter(n for name in order for n in set(matrices[name].shape))

    def side_by_side(samples: int) -> Matrices:
        fitting = {name: matrices[name] for name in order if samples in matrices[name].shape}
        turned = any(m.shape[0] != samples for m in fitting.values())  # a square matrix follows the others
        return {
            name: m.T if m.shape[1] == samples and (turned or len(m) != samples) else m
            for name, m in fitting.items()
        }

    def rank(samples: int) -> tuple[int, bool, bool, int, int]:
        fitting = side_by_side(samples)
        names = _names(fitting) if expected else []
        known = len(names) if all(name in expected for name in names) else 0
        has_target = any(_TARGET.search(name) and m.dtype.kind == "f" for name, m in fitting.items())
        return known, samples > 1, has_target and len(fitting) > 1, shared[samples], samples

    samples = max(shared, key=rank)
    used = side_by_side(samples)
    limits.check_shape(path, samples, sum(m.shape[1] for m in used.values()))
    turned = [name for name, matrix in used.items() if matrix.shape != matrices[name].shape]
    notes = [f"Variable {name!r} has its samples in columns." for name in turned]
    covered = {*used, *(name.partition(".")[0] for name in used)}  # a struct, by any of its fields
    if left := [name for name in (order if chosen else stored) if name not in covered]:
        notes.append(f"Skipped the variables that do not hold these {samples} samples: {', '.join(left)}.")
    columns = [
        pa.chunked_array([pa.array(column, TEXT if column.dtype.kind == "U" else pa.float64())])
        for matrix in used.values()
        for column in matrix.T
    ]
    variables = {name: _names({name: matrix}) for name, matrix in used.items()}
    *inputs, last = variables
    outputs = variables[last] if inputs and _TARGET.search(last) else []
    grid = CellGrid(lambda *_: columns, names=_names(used), has_header=False, notes=notes)
    return replace(grid, variables=variables, outputs=outputs)


def _stem(name: str) -> str:
    return re.sub(f"{_HELD_OUT.pattern}|train|[_.]", "", name.lower())


def _names(matrices: Matrices) -> list[str]:
    return [
        name if m.shape[1] == 1 else f"{name}_{j + 1}"
        for name, m in matrices.items()
        for j in range(m.shape[1])
    ]
