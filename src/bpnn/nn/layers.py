"""A network as an immutable sequence of layers, each with its place in one flat vector of parameters.

A layer owns its shapes, its initializer and its names in a model file. Each engine, and the exporter, has one
implementation of each type of layer.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from bpnn.nn import Namespace, Value
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.support.ram import check_room

Initializer: TypeAlias = Callable[[RandomState, int, int, str], tuple[Array, Array]]
TRAINING_COPIES = 5  # of the parameters, under Adam: themselves, a copy, the gradient, two moments


@dataclass(frozen=True, kw_only=True)
class Layer(ABC):
    """`Architecture.sequential` fills in these fields."""

    n_in: int = 0
    index: int = 0  # its turn in the flat vector
    start: int = 0  # where its parameters start there

    key: ClassVar[str]  # in a model file
    settings: ClassVar[tuple[str, ...]] = ()  # the fields that are stored under that key
    rate_factors: ClassVar[Mapping[str, float]] = {}  # by array: its multiple of the learning rate, if not 1

    @property
    @abstractmethod
    def n_out(self) -> int: ...

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Its arrays by name, as they follow one another in the flat vector."""

    @abstractmethod
    def initialize(self, parameters: Array, initializer: Initializer, rng: RandomState) -> None:
        """Draw its part of the flat vector."""

    @property
    def n_penalised(self) -> int:
        """How many of its parameters, from the first on, are subject to weight decay."""
        return 0

    @cached_property
    def slices(self) -> dict[str, slice]:
        edges = accumulate(map(math.prod, self.shapes.values()), initial=self.start)
        return {name: slice(*ends) for name, ends in zip(self.shapes, pairwise(edges), strict=True)}

    @cached_property
    def end(self) -> int:
        return max(each.stop for each in self.slices.values())

    def views(self, parameters: Array) -> dict[str, Array]:
        return {name: parameters[self.slices[name]].reshape(shape) for name, shape in self.shapes.items()}

    def stored_name(self, array: str) -> str:
        return f"{self.key}.{array}"

    def check(self) -> None:
        """Raise ValueError for settings that cannot be, as in a damaged file."""
        if not all(type(value := getattr(self, name)) is int and value > 0 for name in self.settings):
            raise ValueError(f"the settings of its {self.key} are not all counts")


@dataclass(frozen=True)
class Dense(Layer):
    """a = f(x W + b). Its parameters are one block, (n_in + 1, n_out): W, with the biases as a last row."""

    units: int
    activation: str

    @property
    def n_out(self) -> int:
        return self.units

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": (self.n_in, self.units), "biases": (self.units,)}

    @property
    def n_penalised(self) -> int:
        return self.n_in * self.units

    def block(self, parameters: Array) -> Array:
        return parameters[self.start : self.end].reshape(self.n_in + 1, self.units)

    def initialize(self, parameters: Array, initializer: Initializer, rng: RandomState) -> None:
        block = self.block(parameters)
        block[:-1], block[-1] = initializer(rng, self.n_in, self.units, self.activation)

    def stored_name(self, array: str) -> str:
        return f"{array}.{self.index}"


@dataclass(frozen=True)
class PeriodicEmbedding(Layer):
    """A first layer for sharp turns in single inputs (Gorishniy, Rubachev and Babenko, 2022).

    Each of the first `numbers` inputs x gives `terms` waves cos(2π f x + φ), and `mixtures` weighted sums
    of them. The layer's output is all the inputs, then every number's first mixture, then their second and
    so on, each times a gain. Frequencies, phases, mixing weights and gains are all trained.
    """

    numbers: int
    terms: int = 8
    mixtures: int = 3

    key = "embedding"
    settings = ("numbers", "terms", "mixtures")
    rate_factors: ClassVar[Mapping[str, float]] = {"frequencies": 2.0, "gains": 12.0}

    @property
    def n_out(self) -> int:
        return self.n_in + self.mixtures * self.numbers

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        waves, mixing = (self.terms, self.numbers), (self.mixtures * self.terms, self.numbers)
        return {"frequencies": waves, "phases": waves, "mixing": mixing, "gains": (1, self.n_out)}

    def initialize(self, parameters: Array, initializer: Initializer, rng: RandomState) -> None:
        """The inputs should have a deviation of about 1."""
        frequencies, phases, mixing, gains = self.views(parameters).values()
        frequencies[:] = 0.5 * rng.standard_normal(frequencies.shape)
        phases[:] = rng.uniform(-np.pi, np.pi, phases.shape)
        mixing[:] = rng.uniform(-1, 1, mixing.shape) / np.sqrt(self.terms)
        gains[:] = 1.0

    def set_gains(self, parameters: Array, relevance: Array) -> None:
        """Give each input, and its mixtures, a gain in proportion to its relevance, (n_in,)."""
        gains = np.concatenate([relevance, np.tile(relevance[: self.numbers], self.mixtures)])
        self.views(parameters)["gains"][:] = gains / np.sqrt((gains**2).mean())

    def check(self) -> None:
        super().check()
        if self.numbers > self.n_in:
            raise ValueError(f"{self.n_in} inputs cannot have an embedding of {self.numbers} numbers")


def wave(xp: Namespace, x: Value, frequency: Value, phase: Value) -> tuple[Value, Value]:
    """Return cos(2π f x + φ) and its slope with respect to φ."""
    angle = (2 * math.pi) * frequency * x + phase
    return xp.cos(angle), -xp.sin(angle)


def frequency_gradient(xp: Namespace, phase_gradient: Value, x: Value) -> tuple[Value]:
    return ((2 * math.pi) * phase_gradient * x,)


INPUT_LAYERS = (PeriodicEmbedding,)  # the types that may come before the dense layers


@dataclass(frozen=True)
class Architecture:
    """Layers from input to output: an input layer, if any, and then dense ones."""

    layers: tuple[Layer, ...]

    def __hash__(self) -> int:
        return hash(self.sizes)  # several times as fast as hashing the layers, and plans are looked up by it

    @staticmethod
    @lru_cache(1024)
    def sequential(n_inputs: int, *layers: Layer) -> "Architecture":
        """Join each layer to the one before. The dense ones come first in the flat vector."""
        joined, start = [], 0
        for layer in layers:
            joined.append(replace(layer, n_in=n_inputs))
            n_inputs = joined[-1].n_out
        for index, at in enumerate(sorted(range(len(layers)), key=lambda at: type(layers[at]) is not Dense)):
            joined[at] = replace(joined[at], index=index, start=start)
            start = joined[at].end
        return Architecture(tuple(joined))

    @classmethod
    def mlp(
        cls, sizes: Sequence[int], activations: Sequence[str], embedding: Layer | None = None
    ) -> "Architecture":
        dense = map(Dense, map(int, sizes[1:]), activations)
        return cls.sequential(int(sizes[0]), *([embedding] if embedding else []), *dense)

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Architecture":
        """Undo `describe`. Native code trusts the result, so anything amiss raises here."""
        sizes, activations = list(description["sizes"]), list(description["activations"])
        if len(sizes) < 2 or not all(type(size) is int and size > 0 for size in sizes):
            raise ValueError(f"{sizes} are not the sizes of a network's layers")
        if len(activations) != len(sizes) - 1:
            raise ValueError(f"it has {len(activations)} activations for {len(sizes) - 1} layers")
        for number, name in enumerate(activations, 1):
            if name not in ACTIVATIONS or (name in OUTPUT_ONLY and number < len(activations)):
                raise ValueError(f"layer {number} cannot have the activation {name!r}")
        first = [kind(**description[kind.key]) for kind in INPUT_LAYERS if kind.key in description]
        for layer in first:
            replace(layer, n_in=sizes[0]).check()
        return cls.mlp(sizes, activations, *first)

    def describe(self) -> dict[str, Any]:
        """Return it as a model file holds it."""
        settings = {
            layer.key: {name: getattr(layer, name) for name in layer.settings}
            for layer in self.layers
            if layer.settings
        }
        return {"sizes": list(self.sizes), "activations": list(self.activations), **settings}

    def summary(self) -> dict[str, Any]:
        """Return it as a command's JSON shows it: each type of input layer as a list of settings, or None."""
        described = self.describe()
        return described | {k.key: list(described.get(k.key, {}).values()) or None for k in INPUT_LAYERS}

    @cached_property
    def stored_layers(self) -> tuple[Layer, ...]:
        """The layers as they follow one another in the flat vector."""
        return tuple(sorted(self.layers, key=lambda layer: layer.index))

    @cached_property
    def dense_layers(self) -> tuple[Dense, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Dense))

    @property
    def is_plain(self) -> bool:
        """Whether all its layers are dense."""
        return len(self.dense_layers) == len(self.layers)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, and then the units of each dense layer."""
        return (self.layers[0].n_in, *(layer.units for layer in self.dense_layers))

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The sizes as the weight matrices see them, after any input layer."""
        return (self.dense_layers[0].n_in, *self.sizes[1:])

    @cached_property
    def activations(self) -> tuple[str, ...]:
        return tuple(layer.activation for layer in self.dense_layers)

    @cached_property
    def n_parameters(self) -> int:
        return self.stored_layers[-1].end

    def check_room_to_train(self, dtype: DTypeLike) -> None:
        needed = TRAINING_COPIES * self.n_parameters * np.dtype(dtype).itemsize
        network = f"a network of sizes {list(self.sizes)}, with {self.n_parameters:,} weights,"
        check_room(needed, f"Training {network}", "Use fewer units.")

    def blocks(self, flat: Array) -> list[Array]:
        return [layer.block(flat) for layer in self.dense_layers]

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
        """Return a flat mask of the parameters that are subject to weight decay."""
        mask = np.zeros(self.n_parameters, bool)
        for layer in self.layers:
            mask[layer.start : layer.start + layer.n_penalised] = True
        return mask

    def rate_factors(self, dtype: DTypeLike) -> Array | None:
        """Return each parameter's multiple of the learning rate, or None if all are 1."""
        own = [
            (each.slices[name], factor) for each in self.layers for name, factor in each.rate_factors.items()
        ]
        if not own:
            return None
        factors = np.ones(self.n_parameters, dtype)
        for place, factor in own:
            factors[place] = factor
        return factors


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
