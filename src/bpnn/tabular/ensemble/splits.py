"""Which rows the blend's networks train on, and how many networks a table of its size gets."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from bpnn.support.arrays import Array
from bpnn.tabular.problem import Problem
from bpnn.tabular.splitting import folds

FOLDS, ENOUGH_HELD = 5, 2000  # only as many of the folds are used as hold out this many rows
FEWEST_FOR_FOLDS = 10  # rows
MOST_FOR_FOLDS, HELD_FROM_MANY, MOST_FOR_TWO_ROUNDS = 50_000, 10_000, 500_000  # rows
FURTHER, FURTHER_FOR_MANY = 7, 3  # networks in the second round


@dataclass(frozen=True, eq=False)
class Split:
    kept: Array
    held: Array

    @property
    def judges(self) -> Array:
        """Where no row can be spared, a network is judged by how well it fits those that it trained on."""
        return self.held if len(self.held) else self.kept


def choose_splits(problem: Problem, rng: RandomState) -> list[Split]:
    """Return those on which every kind is tried."""
    n_rows = problem.n_rows
    if problem.given_split:
        return [whole_split(problem) for _ in range(2 if n_rows <= MOST_FOR_FOLDS else 1)]
    if n_rows > MOST_FOR_FOLDS or problem.n_beyond:
        return [Split(*problem.holding_out(HELD_FROM_MANY / n_rows, rng))]
    used = [] if _needs_every_row(problem) else folds(n_rows, FOLDS, rng, problem.classes)
    count = max(2, math.ceil(FOLDS * ENOUGH_HELD / n_rows))
    return [Split(*fold) for fold in used[:count]] or [whole_split(problem)]


def whole_split(problem: Problem) -> Split:
    return Split(*problem.given_split or (np.arange(problem.n_training), np.arange(0)))


def further_networks(problem: Problem) -> int:
    if _needs_every_row(problem) or problem.n_rows > MOST_FOR_TWO_ROUNDS:
        return 0
    return FURTHER if problem.n_rows <= MOST_FOR_FOLDS else FURTHER_FOR_MANY


def _needs_every_row(problem: Problem) -> bool:
    """A very small table does. So does a whole truth table, such as parity's: no row predicts another."""
    matrix = problem.matrix[: problem.n_training]
    if problem.classes is None or len(matrix) != 2 ** matrix.shape[1]:
        return len(matrix) < FEWEST_FOR_FOLDS
    binary = all(len(np.unique(column)) == 2 for column in matrix.T)
    return len(matrix) < FEWEST_FOR_FOLDS or (binary and len(np.unique(matrix, axis=0)) == len(matrix))
