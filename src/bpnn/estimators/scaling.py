"""A plain network taken out of its table model, with the scaling of what goes in and comes out."""

from typing import NamedTuple

import numpy as np

from bpnn.network import Network
from bpnn.support.arrays import Array
from bpnn.tabular.model import Member, TableModel
from bpnn.tabular.preprocessing.features import Scaled
from bpnn.tabular.targets import RegressionTarget


class Scaling(NamedTuple):
    """An input is (x - input_centre) / input_scale, and an answer is output_centre + output_scale · output.

    Past `input_low` and `input_high`, which are in scaled units, an input grows as a logarithm.
    """

    input_columns: list[str]  # the column that each input comes from
    input_centre: Array
    input_scale: Array
    input_low: Array
    input_high: Array
    output_centre: Array
    output_scale: Array


def network_of(member: Member) -> Network:
    stored = member.network
    sizes, (*hidden, output) = stored.architecture.sizes, stored.architecture.activations
    return Network(sizes, hidden, output, init=(stored.weights, stored.biases), dtype=stored.parameters.dtype)


def scaling_of(model: TableModel) -> Scaling:
    features = [feature for feature in model.encodings[0] for _ in range(feature.width)]
    unscaled = (0.0, 1.0, -np.inf, np.inf)
    inputs = np.array(
        [(f.centre, f.scale, f.low, f.high) if isinstance(f, Scaled) else unscaled for f in features]
    )
    outputs = np.array(
        [(t.centre, t.scale) if isinstance(t, RegressionTarget) else unscaled[:2] for t in model.targets]
    )
    return Scaling([model.columns[feature.column].name for feature in features], *inputs.T, *outputs.T)
