"""The immutable description of a network, and named views of its one flat vector of parameters."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from bpnn.support.arrays import Array
from bpnn.support.ram import check_room

Part = TypeVar("Part")
TRAINING_COPIES = 5  # of the parameters, under Adam: themselves, their start, the gradient, two moments


class Embedding(NamedTuple):
    """A first layer that helps a network follow sharp turns in single inputs.

    Each of the first `numbers` inputs x gives `terms` waves cos(2π f x + φ), and `mixtures` weighted sums
    of them. The layer's output is all the inputs, then every number's first mixture, then their second and
    so on, each times a gain. Frequencies, phases, mixing weights and gains are all trained.
    """

    numbers: int
    terms: int = 8
    mixtures: int = 3


class EmbeddingParameters(NamedTuple, Generic[Part]):
    frequencies: Part  # (terms, numbers)
    phases: Part  # (terms, numbers)
    mixing: Part  # (mixtures · terms, numbers)
    gains: Part  # (1, the layer's outputs)


class Architecture(NamedTuple):
    """Layer sizes from input to output, and the activation of each layer after the input.

    The flat vector holds one block a layer, (n_in + 1, n_out) in C order: W, with the biases as a last row.
    An embedding's parameters follow the blocks.
    """

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    embedding: Embedding | None = None

    @classmethod
    def mlp(
        cls, sizes: Sequence[int], activations: Sequence[str], embedding: Embedding | None = None
    ) -> "Architecture":
        return cls(tuple(sizes), tuple(activations), embedding)

    @property
    def widths(self) -> tuple[int, ...]:
        """The sizes as the weight matrices see them: an embedding widens the input."""
        if not self.embedding:
            return self.sizes
        return (self.sizes[0] + self.embedding.numbers * self.embedding.mixtures, *self.sizes[1:])

    @property
    def block_shapes(self) -> list[tuple[int, int]]:
        return [(n_in + 1, n_out) for n_in, n_out in pairwise(self.widths)]

    @property
    def block_starts(self) -> list[int]:
        """Where each block starts in the flat vector, and then where the last one ends."""
        return [0, *accumulate(rows * columns for rows, columns in self.block_shapes)]

    @property
    @lru_cache(1024)  # noqa: B019 - the instances are small, and a tuple cannot hold a cached_property
    def n_parameters(self) -> int:
        return sum(rows * columns for rows, columns in self.block_shapes + self._embedding_shapes)

    @property
    def _embedding_shapes(self) -> list[tuple[int, int]]:
        if not self.embedding:
            return []
        numbers, terms, mixtures = self.embedding
        return [(terms, numbers), (terms, numbers), (mixtures * terms, numbers), (1, self.widths[0])]

    def check_room_to_train(self, dtype: DTypeLike) -> None:
        needed = TRAINING_COPIES * self.n_parameters * np.dtype(dtype).itemsize
        network = f"a network of sizes {list(self.sizes)}, with {self.n_parameters:,} weights,"
        check_room(needed, f"Training {network}", "Use fewer units.")

    def embedding_parts(self, view: Callable[[int, tuple[int, int]], Part]) -> EmbeddingParameters[Part]:
        """Call view(start in the flat vector, shape) for each of the embedding's matrices."""
        shapes = self._embedding_shapes
        starts = accumulate((rows * columns for rows, columns in shapes), initial=self.block_starts[-1])
        return EmbeddingParameters(*map(view, starts, shapes))

    def embedding_views(self, flat: Array) -> EmbeddingParameters[Array]:
        return self.embedding_parts(lambda start, shape: flat[start:][: shape[0] * shape[1]].reshape(shape))

    def blocks(self, flat: Array) -> list[Array]:
        spans = zip(pairwise(self.block_starts), self.block_shapes, strict=True)
        return [flat[start:end].reshape(shape) for (start, end), shape in spans]

    def split(self, flat: Array) -> tuple[list[Array], list[Array]]:
        """Return views of the weight matrices, (n_in, n_out), and of the biases, (n_out,)."""
        blocks = self.blocks(flat)
        return [block[:-1] for block in blocks], [block[-1] for block in blocks]

    def join(self, weights: Sequence[Array], biases: Sequence[Array], dtype: DTypeLike) -> Array:
        flat = aligned_zeros(self.n_parameters, dtype)
        for block, weight, bias in zip(self.blocks(flat), weights, biases, strict=True):
            block[:-1], block[-1] = weight, bias
        return flat

    def penalised(self) -> Array:
        """Return a flat mask that is True at the weight matrices alone."""
        mask = np.zeros(self.n_parameters, bool)
        for block in self.blocks(mask):
            block[:-1] = True
        return mask


def aligned_zeros(count: int, dtype: DTypeLike, alignment: int = 64) -> Array:
    """Start on a cache line: a vector that straddles two costs two accesses."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size].view(dtype)


def aligned_copy(flat: Array) -> Array:
    copy = aligned_zeros(len(flat), flat.dtype)
    copy[:] = flat
    return copy
