"""Finding the raw values that float32 cannot carry, such as 1,700,000,000 give or take 10."""

import numpy as np

from bpnn.support.arrays import Array
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.features import Ramps, Rank, Scaled
from bpnn.tabular.targets import RegressionTarget

# The most that rounding may move a network's input or output, whose spread is about 1. It lets a date's
# time of day through, which float32 keeps to within 85 seconds.
ALLOWED = 0.01


def too_fine_for_float32(model: TableModel) -> list[str]:
    """Return the names of such columns and targets."""
    features = [feature for encoding in model.encodings for feature in encoding]
    probes: dict[int, list[float]] = {}
    names = []
    with np.errstate(all="ignore"):
        for feature in features:
            if isinstance(feature, Scaled):
                probes.setdefault(feature.column, []).extend(_around(feature.centre, feature.scale))
            elif isinstance(feature, Rank | Ramps):
                probes.setdefault(feature.column, []).extend(feature.knots)
        for feature in features:
            if feature.column in probes:
                x = np.array(probes[feature.column])
                if not np.allclose(feature.encode(x), feature.encode(_rounded(x)), rtol=0, atol=ALLOWED):
                    names.append(model.columns[feature.column].name)
        for target in model.targets:
            if isinstance(target, RegressionTarget) and target.scale:
                y = _around(target.centre, target.scale)
                if not np.allclose(y, _rounded(y), rtol=0, atol=ALLOWED * target.scale):
                    names.append(target.name)
    return list(dict.fromkeys(names))


def _around(centre: float, scale: float) -> Array:
    return centre + scale * np.sin(np.arange(64.0))  # irregular, so that few are float32 by chance


def _rounded(values: Array) -> Array:
    return values.astype(np.float32).astype(float)
