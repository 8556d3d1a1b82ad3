"""The embedding layer's part of a plan. See `layers.Embedding`."""

from collections.abc import Callable

from bpnn.engines.cpu import fused
from bpnn.engines.cpu.algebra import Algebra
from bpnn.engines.cpu.matrix import Matrix, dense, effect
from bpnn.nn.layers import Architecture, EmbeddingParameters


def embedding_views(architecture: Architecture, flat: Matrix) -> EmbeddingParameters[Matrix]:
    return architecture.embedding_parts(lambda start, shape: dense(flat.space, flat.code, *shape, start))


class EmbeddingPass:
    """`signal(name, width)` gives a (rows, width) buffer of the block's."""

    def __init__(
        self, algebra: Algebra, architecture: Architecture, flat: Matrix, signal: Callable[[str, int], Matrix]
    ) -> None:
        assert architecture.embedding
        self.algebra, self.architecture, self.signal = algebra, architecture, signal
        self.parameters = embedding_views(architecture, flat)
        numbers, self.terms, mixtures = architecture.embedding
        self.before_gains = signal("before gains", architecture.widths[0])
        self.inputs, self.numbers = (
            self.before_gains.columns(0, n) for n in (architecture.sizes[0], numbers)
        )
        self.mixture_columns = [(architecture.sizes[0] + m * numbers, numbers) for m in range(mixtures)]
        self.waves, self.slopes = (
            [signal(f"{name} {term}", numbers) for term in range(self.terms)]
            for name in ("wave", "wave slope")
        )

    def _mixing(self, parts: EmbeddingParameters[Matrix], mixture: int, term: int) -> Matrix:
        return parts.mixing.rows(mixture * self.terms + term, 1)

    def forward(self, out: Matrix, learns: bool) -> None:
        algebra, own = self.algebra, self.parameters
        for term in range(self.terms):
            inputs = [self.numbers, own.frequencies.rows(term, 1), own.phases.rows(term, 1)]
            algebra.map(effect((fused.wave,), inputs, [self.waves[term], *[self.slopes[term]] * learns]))
        for mixture, columns in enumerate(self.mixture_columns):
            pairs = [
                m for term in range(self.terms) for m in (self.waves[term], self._mixing(own, mixture, term))
            ]
            algebra.map(effect((fused.sum_of_products,), pairs, [self.before_gains.columns(*columns)]))
        algebra.map(effect((fused.times,), [self.before_gains, own.gains], [out]))

    def backward(self, delta: Matrix, gradient: Matrix) -> None:
        """Store the gradient in its place in the flat `gradient`. Overwrites `delta` and the slopes."""
        algebra, own, sums = self.algebra, self.parameters, embedding_views(self.architecture, gradient)

        def sum_over_rows(formula: Callable[..., object], inputs: list[Matrix], out: Matrix) -> None:
            algebra.reduce(effect((formula,), inputs, []).T, out.T)  # type: ignore[arg-type]

        sum_over_rows(fused.times, [delta, self.before_gains], sums.gains)
        algebra.map(effect((fused.times,), [delta, own.gains], [delta]))
        mixtures = list(enumerate(delta.columns(*columns) for columns in self.mixture_columns))
        for term, slope in enumerate(self.slopes):
            for mixture, for_mixture in mixtures:
                sum_over_rows(fused.times, [for_mixture, self.waves[term]], self._mixing(sums, mixture, term))
            pairs = [
                m
                for mixture, for_mixture in mixtures
                for m in (for_mixture, self._mixing(own, mixture, term))
            ]
            algebra.map(effect((fused.scaled_sum_of_products,), [slope, *pairs], [slope]))
            sum_over_rows(fused.total, [slope], sums.phases.rows(term, 1))
            sum_over_rows(fused.frequency_gradient, [slope, self.numbers], sums.frequencies.rows(term, 1))
