"""Any kind of model as one `ModelGraph`, from which every output is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import SettingError
from bpnn.exporting.networks import PRODUCT, network_steps
from bpnn.exporting.steps import Input, Total, Vector, apply, constant, join, take, titled
from bpnn.exporting.tracing import Traced, gather, trace, with_fields
from bpnn.network import Network
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.preprocessing.features import Feature, Ramps, Rank, Scaled
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target

COVERAGE = 0.9
# The most that rounding may move a network's input or output, whose spread is about 1. It lets a date's
# time of day through, which float32 keeps to within 85 seconds.
ROUNDING = 0.01


class TargetInfo(NamedTuple):
    """A target. It takes one output or, with labels, one probability a label."""

    name: str
    labels: Sequence[Any] = ()
    spellings: Sequence[str] = ()
    exclusive: bool = True  # the labels exclude one another, so the likeliest is the prediction
    margin: float | None = None  # half the width of a quantity's interval of COVERAGE


@dataclass
class ModelGraph:
    columns: Sequence[Column]
    targets: Sequence[TargetInfo]
    inputs: Input
    result: Vector
    networks: Sequence[Perceptron]
    is_plain: bool = True  # one network a target, of dense layers alone
    has_names: bool = False  # else the columns' names are made up
    takes_gaps: bool = False
    typical: dict[str, float] = field(default_factory=dict)  # by column, where known
    too_fine_for_float32: Sequence[str] = ()  # columns and targets


def describe(model: Any) -> ModelGraph:
    if isinstance(table_model := getattr(model, "model_", model), TableModel):
        return _table_model(table_model)
    if isinstance(model, Network):
        units = range(model.sizes[-1])
        if model.loss == "squared":
            return _bare(model._perceptron, _quantities(len(units)))
        labels = [1] if len(units) == 1 else list(units)
        return _bare(model._perceptron, [TargetInfo("class", labels, list(map(str, labels)), len(units) > 1)])
    return _drop_in(model)


def _quantities(count: int) -> list[TargetInfo]:
    return [TargetInfo(f"output {number}") for number in range(1, count + 1)]


def _bare(network: Perceptron, targets: Sequence[TargetInfo], names: Sequence[str] = ()) -> ModelGraph:
    inputs = Input(network.architecture.sizes[0], name="x")
    columns = [Column(name, "number") for name in names or (f"input {i + 1}" for i in range(inputs.size))]
    result = titled(network_steps(network, inputs), "y", "Results")
    return ModelGraph(columns, targets, inputs, result, [network], has_names=bool(names))


def _drop_in(model: Any) -> ModelGraph:
    from sklearn.base import is_classifier

    from bpnn.dropin.base import BaseMLP

    if not isinstance(model, BaseMLP) or not model.__sklearn_is_fitted__():
        kind = type(model)
        if kind.__module__.startswith("bpnn.") and hasattr(model, "fit"):
            raise SettingError(f"This {kind.__name__} is not fitted yet. Call fit, then export it.")
        raise SettingError(
            f"Only bpnn's own models can be exported; got {kind.__name__}. "
            "Open a saved model with bpnn.load, or convert scikit-learn's with from_sklearn."
        )
    network, names = model._current().perceptron, list(getattr(model, "feature_names_in_", ()))
    if not is_classifier(model):
        return _bare(network, _quantities(model.n_outputs_), names)
    fitted: Any = model
    spellings = [str(label) for label in fitted.classes_]
    labels = spellings if fitted.classes_.dtype.kind in "Mm" else fitted.classes_.tolist()
    description = _bare(network, [TargetInfo("class", labels, spellings, not fitted._is_multilabel)], names)
    if model.n_outputs_ == 1:
        (second,) = description.result.sources
        if len(labels) == 2:
            both = join([apply(trace(lambda p: 1 - p), second), second])
        else:
            both = apply(trace(lambda p: 1 + 0 * p), second)
        description.result = titled(both, "y", "Results")
    return description


def _table_model(model: TableModel) -> ModelGraph:
    columns = sorted(model.columns, key=lambda column: model.source.columns.index(column.name))
    inputs = Input(len(columns), name="x", precise=True)
    matrix = Traced.of(inputs)[:, [columns.index(column) for column in model.columns]]
    encoded = [_encoded(features, matrix) for features in model.encodings]

    shares: list[list[tuple[Vector, float]]] = [[] for _ in model.targets]
    for number, member in enumerate(model.members, 1):
        outputs = network_steps(member.network, encoded[member.encoding], number * (len(model.members) > 1))
        start = 0
        for index, weight in zip(member.targets, member.blend, strict=True):
            end = start + model.targets[index].width
            shares[index].append((take(outputs, range(start, end)), weight))
            start = end
    results = []
    for target, own in zip(model.targets, shares, strict=True):
        decode: Any = with_fields(target).decode
        results += decode(Traced.of(_blended(own))).expressions

    networks = [member.network for member in model.members]
    scaled = [each for features in model.encodings for each in features if isinstance(each, Scaled)]
    return ModelGraph(
        columns,
        [_target_info(target) for target in model.targets],
        inputs,
        titled(gather(results), "y", "Results"),
        networks,
        is_plain=all(len(own) == 1 for own in shares) and all(n.architecture.is_plain for n in networks),
        has_names=True,
        takes_gaps=True,
        typical={model.columns[each.column].name: each.centre for each in scaled},
        too_fine_for_float32=_too_fine_for_float32(model),
    )


def _target_info(target: Target) -> TargetInfo:
    if isinstance(target, ClassificationTarget):
        return TargetInfo(target.name, target.labels, target.spellings)
    try:
        return TargetInfo(target.name, margin=target.margin(COVERAGE))
    except SettingError:  # too few rows were held out
        return TargetInfo(target.name)


def _encoded(features: Sequence[Feature], matrix: Traced) -> Vector:
    expressions, helpers = [], []
    for feature in features:
        encode: Any = with_fields(feature).encode
        expressions += encode(matrix[:, feature.column]).expressions
        summary = (type(feature).__doc__ or "").partition("\n")[0].replace("`", "")
        helpers += [(feature.type, summary)] * feature.width
    return titled(gather(expressions, helpers), "u", "Network inputs")


def _blended(shares: Sequence[tuple[Vector, float]]) -> Vector:
    outputs, weights = zip(*shares, strict=True)
    if weights == (1.0,):
        return outputs[0]
    size = outputs[0].size
    factors = constant(np.repeat(np.array(weights, float), size))
    weighted = apply(PRODUCT, join(outputs), factors, precise=True)
    if len(outputs) == 1:
        return weighted
    return Total(size, [weighted], operation="add", name="blend", title="The blend", precise=True)


@np.errstate(all="ignore")
def _too_fine_for_float32(model: TableModel) -> list[str]:
    """Name the columns and targets that float32 cannot carry, such as 1,700,000,000 give or take 10."""
    features = [feature for encoding in model.encodings for feature in encoding]
    spread = np.sin(np.arange(64.0))  # irregular, so that few probes are float32 by chance
    probes: dict[int, list[float]] = {}
    names = []
    for feature in features:
        if isinstance(feature, Scaled):
            probes.setdefault(feature.column, []).extend(feature.centre + feature.scale * spread)
        elif isinstance(feature, Rank | Ramps):
            probes.setdefault(feature.column, []).extend(feature.knots)
    for feature in (feature for feature in features if feature.column in probes):
        x = np.array(probes[feature.column])
        rounded = x.astype(np.float32).astype(float)
        if not np.allclose(feature.encode(x), feature.encode(rounded), rtol=0, atol=ROUNDING):
            names.append(model.columns[feature.column].name)
    for target in model.targets:
        if isinstance(target, RegressionTarget) and target.scale:
            y = target.decode(spread[:, None])
            if not np.allclose(y, y.astype(np.float32), rtol=0, atol=ROUNDING * y.std()):
                names.append(target.name)
    return list(dict.fromkeys(names))
