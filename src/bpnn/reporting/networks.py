"""The networks inside a model, grouped by kind: a blend has several folds of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array
from bpnn.tabular.model import TableModel
from bpnn.tabular.targets import ClassificationTarget, Target


class Curve(NamedTuple):
    epochs: Sequence[int]
    loss: Sequence[float]
    validation: Sequence[float]  # may be empty
    best_epoch: int | None = None  # by validation


@dataclass
class NetworkKind:
    architecture: Architecture
    weights: Sequence[Array]  # of the first of them
    inputs: Sequence[str]  # a name a unit
    outputs: Sequence[str]
    solver: str = ""
    targets: Sequence[str] = ()
    count: int = 1
    share: float = 1.0  # of the blend
    curves: list[Curve] = field(default_factory=list)
    validation_name: str = "validation error"
    records: list[Mapping[str, Any]] = field(default_factory=list)

    @property
    def role(self) -> str:
        """What the blend calls this kind, if it is in one."""
        return self.records[0].get("kind", "") if self.records else ""

    @property
    def share_in_words(self) -> str:
        """The trend has no share of its own: the networks on top of it learn what it leaves."""
        return "base" if self.role == "trend" else f"{self.share:.0%}"

    @property
    def shape(self) -> str:
        return "-".join(map(str, self.architecture.sizes))

    @property
    def name(self) -> str:
        layout = ", ".join(filter(None, [self.shape, self.solver]))
        return f"{self.role} ({layout})" if self.role else layout

    @property
    def activations(self) -> str:
        return " then ".join(dict.fromkeys(self.architecture.activations))


def kinds_in(model: TableModel) -> list[NetworkKind]:
    """Return them by target and then by their share of the blend, the largest first."""
    kinds: dict[Any, NetworkKind] = {}
    records = model.record.get("networks") or [{}] * len(model.members)
    for member, record in zip(model.members, records, strict=True):
        network, targets = member.network, [model.targets[index] for index in member.targets]
        solver, role = record.get("solver", ""), record.get("kind")
        if (key := (tuple(member.targets), network.architecture, member.encoding, solver, role)) not in kinds:
            outputs = [name for target in targets for name in _output_names(target)]
            inputs, names = _input_names(model, member.encoding), [target.name for target in targets]
            kinds[key] = NetworkKind(network.architecture, network.weights, inputs, outputs, solver, names)
            kinds[key].count = kinds[key].share = 0
        kind = kinds[key]
        kind.count += 1
        kind.share += sum(member.blend) / len(member.blend)
        kind.records.append(record)
        if (curve := record.get("curve")) and curve["loss"]:
            validation = curve.get("validation") or []
            kind.curves.append(Curve(curve["epoch"], curve["loss"], validation, record.get("best_epoch")))
    order = sorted(kinds, key=lambda key: (key[0], kinds[key].role == "trend", -kinds[key].share))
    return [kinds[key] for key in order]


def _output_names(target: Target) -> Sequence[str]:
    return target.spellings[-target.width :] if isinstance(target, ClassificationTarget) else [target.name]


def _input_names(model: TableModel, encoding: int) -> list[str]:
    names = []
    for feature in model.encodings[encoding]:
        column = model.columns[feature.column]
        if feature.type == "one_hot":
            names += [f"{column.name} = {level}" for level in column.levels[: feature.width]]
        else:
            suffix = {"scaled": "", "gap": " is empty"}.get(feature.type, f" ({feature.type})")
            names += [column.name + suffix] * feature.width
    return names
