"""A sample is a model file, and beside it a JSON file of inputs and what the model answered when saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bpnn

FOLDER = Path(__file__).parent
SAMPLES = sorted(FOLDER.glob("format-*/*.bpnn"))
METHODS = ("forward", "predict", "predict_proba", "predict_interval", "estimates")
ATTRIBUTES = ("classes_", "feature_names_in_", "n_features_in_", "n_iter_", "loss_curve_", "l2", "hidden")


def notes_on(path):
    return json.loads(path.with_suffix(".json").read_text("ascii"))


def as_inputs(stored):
    """Columns by name make a DataFrame, and a list of rows an array."""
    return pd.DataFrame(stored) if isinstance(stored, dict) else np.array(stored)


def answer(model, name, inputs):
    """Call a method or read an attribute, and return plain lists."""
    value = getattr(model.model_ if name == "estimates" else model, name)
    return _plain(value(inputs) if name in METHODS else value)


def answers(model, inputs):
    found = {}
    for name in (*METHODS, *ATTRIBUTES):
        if hasattr(model, name):
            try:
                found[name] = answer(model, name, inputs)
            except bpnn.SettingError:  # a model of quantities has no probabilities, and so on
                continue
    return found


def _plain(value):
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
