"""A fitted model of a table: preprocessing, member networks, their blend, and units or labels."""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import SettingError
from bpnn.storage.model_file import Description, restore_perceptron, store_perceptron, write_model
from bpnn.support.arrays import Array
from bpnn.support.files import PathLike
from bpnn.tabular.domain import Domain
from bpnn.tabular.preprocessing.columns import Column, as_matrix, with_columns
from bpnn.tabular.preprocessing.features import (
    Feature,
    encode,
    restore_feature,
    row_blocks,
    store_feature,
    width_of,
    with_restored_features,
    with_stored_features,
)
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target, restore_target, store_target

KIND = "table_model"


class Member(NamedTuple):
    """A network whose output units are those of its targets, in order."""

    network: Perceptron
    encoding: int  # index in the model's encodings
    targets: Sequence[int]  # indices in the model's targets
    blend: Sequence[float]  # its weight in each of those targets


class TrainedNetwork(NamedTuple):
    """A member as training gives it, before the model numbers its encoding and its targets."""

    network: Perceptron
    features: Sequence[Feature]
    record: Description
    blend: Sequence[float] = ()


@dataclass(frozen=True)
class Source:
    """How the training table was laid out, so that later ones can be read alike."""

    columns: Sequence[str]  # all of them, used or not
    has_header: bool = True
    formats: Mapping[str, str] = field(default_factory=dict)  # decimal marks and the orders of dates
    zones: Mapping[str, str] = field(default_factory=dict)  # the time zones whose clocks the dates are on
    sheet: str | None = None  # this and the next only if the user named one
    encoding: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.sheet, str | int | None):
            raise ValueError("its sheet is impossible")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding") from None


@dataclass(frozen=True, repr=False)
class TableModel:
    """What the estimators hold and the commands save. It answers for rows that `matching` has prepared."""

    columns: Sequence[Column]
    encodings: Sequence[Sequence[Feature]]  # ways to turn the columns into a network's inputs
    members: Sequence[Member]
    targets: Sequence[Target]
    source: Source
    record: Description = field(default_factory=dict)  # how it was made; predictions never depend on it
    domain: Domain | None = None

    def __post_init__(self) -> None:
        for feature in chain(*self.encodings, self.domain.features if self.domain else ()):
            _check_index("column", feature.column, self.columns)
        for feature in chain(*(t.intervals.features for t in self.quantities if t.intervals)):
            _check_index("column", feature.column, [*self.columns, "the output"])
        if self.domain and len(self.domain.ranges) != len(self.columns):
            raise ValueError("its domain has other columns")
        for member in self.members:
            self._check_member(member)
        served = {index for member in self.members for index in member.targets}
        if not self.targets or len(served) < len(self.targets):
            raise ValueError("a target has no network")
        if not {part.name for part in (*self.columns, *self.targets)} <= set(self.source.columns):
            raise ValueError("it uses a column that its table did not have")

    def _check_member(self, member: Member) -> None:
        _check_index("encoding", member.encoding, self.encodings)
        for index in member.targets:
            _check_index("target", index, self.targets)
        sizes = member.network.architecture.sizes
        ends = width_of(self.encodings[member.encoding]), sum(self.targets[t].width for t in member.targets)
        if (sizes[0], sizes[-1]) != ends:
            raise ValueError(f"a network of sizes {sizes} cannot take {ends[0]} inputs to {ends[1]} outputs")
        if len(member.blend) != len(member.targets) or not all(map(math.isfinite, member.blend)):
            raise ValueError("a network needs one finite blend weight a target")

    @property
    def task(self) -> str:
        """Either "regression" or "classification", or "mixed" for targets of both kinds."""
        tasks = {target.task for target in self.targets}
        return tasks.pop() if len(tasks) == 1 else "mixed"

    @property
    def inputs(self) -> list[str]:
        """The training table's columns other than the targets, used or not."""
        targets = {target.name for target in self.targets}
        return [name for name in self.source.columns if name not in targets]

    @property
    def class_targets(self) -> list[ClassificationTarget]:
        return [target for target in self.targets if isinstance(target, ClassificationTarget)]

    @property
    def quantities(self) -> list[RegressionTarget]:
        return [target for target in self.targets if isinstance(target, RegressionTarget)]

    def estimates(self, frame: pd.DataFrame) -> list[Array]:
        """Return for each target its values, (rows,), or its class probabilities, (rows, classes)."""
        frame = with_columns(frame, (column.name for column in self.columns))
        totals = [np.zeros((len(frame), target.width)) for target in self.targets]
        widest = max(max(member.network.architecture.sizes) for member in self.members)
        for rows in row_blocks(len(frame), widest):
            matrix = as_matrix(self.columns, frame.iloc[rows])
            inputs = [encode(features, matrix, float) for features in self.encodings]
            for network, encoding, targets, blend in self.members:
                outputs = network.forward(inputs[encoding].astype(network.parameters.dtype, copy=False))
                for index, weight in zip(targets, blend, strict=True):
                    own, outputs = np.hsplit(outputs, [self.targets[index].width])
                    totals[index][rows] += weight * own.astype(float)
        return [target.decode(total) for target, total in zip(self.targets, totals, strict=True)]

    def check_coverage(self, coverage: float) -> None:
        if not self.quantities:
            raise SettingError("Only a model of quantities has intervals. Classes have probabilities.")
        for target in self.quantities:
            target.margin(coverage)

    def bounds(self, frame: pd.DataFrame, estimates: Sequence[Array], coverage: float) -> Array:
        """Return (2, rows, quantities): the lower and the upper bounds around these rows' `estimates`."""
        self.check_coverage(coverage)
        predicted = [e for e in estimates if e.ndim == 1]
        found = np.empty((2, len(frame), len(self.quantities)))
        for rows in row_blocks(len(frame), max(len(self.columns), 300)):
            matrix = as_matrix(self.columns, frame.iloc[rows])
            remoteness = self.domain.remoteness(self.columns, matrix) if self.domain else 0.0
            for index, target in enumerate(self.quantities):
                found[:, rows, index] = target.bounds(predicted[index][rows], matrix, remoteness, coverage)
        return found

    def save(self, path: PathLike) -> None:
        write_model(path, KIND, *self._store())

    def _store(self) -> tuple[Description, dict[str, Array]]:
        members = []
        arrays: dict[str, Array] = {}
        for index, (network, encoding, targets, blend) in enumerate(self.members):
            shape, own = store_perceptron(network, f"members.{index}.")
            members.append({"network": shape, "encoding": encoding, "targets": targets, "blend": blend})
            arrays |= own
        # A zone is stored with its column, where a release that would ignore it refuses it.
        source = asdict(self.source)
        zones = {name: {"zone": zone} for name, zone in source.pop("zones").items()}
        description = {
            "columns": [asdict(column) | zones.get(column.name, {}) for column in self.columns],
            "encodings": [[store_feature(feature) for feature in features] for features in self.encodings],
            "members": members,
            "targets": [store_target(target) for target in self.targets],
            "source": source,
            "record": self.record,
            **({"domain": with_stored_features(self.domain)} if self.domain else {}),
        }
        return description, arrays

    @classmethod
    def _restore(cls, description: Description, arrays: Mapping[str, Array]) -> "TableModel":
        members = [
            Member(
                restore_perceptron(stored["network"], arrays, f"members.{index}."),
                *(stored[key] for key in ("encoding", "targets", "blend")),
            )
            for index, stored in enumerate(description["members"])
        ]
        source, columns = description["source"], [dict(stored) for stored in description["columns"]]
        zones = {stored["name"]: stored.pop("zone") for stored in columns if "zone" in stored}
        for zone in zones.values():
            pd.DatetimeTZDtype(tz=str(zone))
        return cls(
            [Column(**stored) for stored in columns],
            [[restore_feature(stored) for stored in features] for features in description["encodings"]],
            members,
            [restore_target(stored) for stored in description["targets"]],
            Source(
                list(source["columns"]),
                bool(source["has_header"]),
                dict(source["formats"]),
                zones,
                source.get("sheet"),
                source.get("encoding"),
            ),
            dict(description["record"]),
            Domain(**with_restored_features(description["domain"])) if "domain" in description else None,
        )

    def __repr__(self) -> str:
        names = ", ".join(repr(target.name) for target in self.targets)
        return f"<TableModel: {self.task} of {names} from {len(self.columns)} columns>"


def _check_index(what: str, index: object, among: Sequence[object]) -> None:
    if type(index) is not int or not 0 <= index < len(among):
        raise ValueError(f"it refers to {what} {index!r} of {len(among)}")
