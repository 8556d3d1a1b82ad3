"""Fitting a TableModel: learn the preprocessing from a Dataset, then train the networks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.nn.layers import Architecture
from bpnn.storage.model_file import Description
from bpnn.streaming.local import LocalTable
from bpnn.streaming.sample import sample_size
from bpnn.streaming.table import should_stream
from bpnn.support.arrays import Array
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.ensemble.training import fit_ensemble
from bpnn.tabular.model import Member, TableModel, TrainedNetwork
from bpnn.tabular.network_fit import FitContext, Interrupted, Progress, Trained
from bpnn.tabular.preprocessing.features import Feature, width_of
from bpnn.tabular.preprocessing.learning import LearnedInputs, estimated_width
from bpnn.tabular.settings import Settings
from bpnn.tabular.single_network import fit_single_network
from bpnn.tabular.training_data import TrainingData, encode_dataset


def fit_table_model(dataset: Dataset, settings: Settings, progress: Progress | None = None) -> TableModel:
    """`progress` is called from several threads. After Ctrl-C, `Interrupted` has the best model so far."""
    context, rng = FitContext.of(settings, progress), RandomState(settings.seed)
    inputs, groups = encode_dataset(dataset if dataset.blocks else in_blocks_if_large(dataset))
    fit = fit_single_network if settings.is_plain else fit_ensemble
    record: Description = {"seed": settings.seed, "left_out": {**dataset.left_out, **inputs.left_out}}
    trained: list[Trained] = []
    try:
        for number, data in enumerate(groups):
            trained.append(fit(data, rng, context.part(1 / (len(groups) - number))))
    except KeyboardInterrupt as interrupt:
        trained += filter(None, [Interrupted.result_of(interrupt)])
        if not trained:
            raise
        waiting = groups[len(trained) :]
        record["interrupted"] = {"untrained": [data.targets[0].name for data in waiting]}
        raise Interrupted(_assembled(dataset, inputs, [*trained, *map(_prior, waiting)], record)) from None
    return _assembled(dataset, inputs, trained, record)


def fit_fold(dataset: Dataset, train_idx: Array, settings: Settings) -> TableModel:
    """The rows are copied only now, so that many waiting jobs can share one frame."""
    try:
        return fit_table_model(dataset.take(train_idx), settings)
    except DataError as error:
        raise DataError(f"One fold cannot be trained. {error} Or train with --test-fraction 0.") from None


def in_blocks_if_large(dataset: Dataset, asked: bool | None = None) -> Dataset:
    """Levels of text can make a table that fits into float32 inputs that do not."""
    frame = dataset.frame
    is_small = len(frame) <= sample_size(frame.shape[1])
    row_bytes = (
        0 if is_small or asked else max(8 * frame.shape[1], 4 * estimated_width(frame[dataset.inputs]))
    )
    if should_stream(row_bytes * len(frame), asked=asked, fits_in_sample=is_small):
        return replace(dataset, blocks=LocalTable.over(frame))
    return dataset


def _prior(data: TrainingData) -> Trained:
    """For classes whose turn has not come: a network that gives each its share of the rows."""
    architecture = Architecture.mlp((width_of(data.features), data.n_outputs), (data.targets[0].activation,))
    network = Perceptron(architecture, np.zeros(architecture.n_parameters))
    logs = np.log(1 + np.bincount(data.Y[:, 0], data.weight, max(data.n_outputs, 2)))
    network.biases[0][:] = logs[1] - logs[0] if data.n_outputs == 1 else logs
    return [TrainedNetwork(network, data.features, {}, [1.0])], data.targets


def _assembled(
    dataset: Dataset, inputs: LearnedInputs, trained: Sequence[Trained], record: Description
) -> TableModel:
    names, members, records = list(dataset.tasks), [], []
    encodings: list[Sequence[Feature]] = []
    for networks, targets in trained:
        for network, features, own_record, blend in networks:
            if features not in encodings:
                encodings.append(features)
            members.append(
                Member(network, encodings.index(features), [names.index(t.name) for t in targets], blend)
            )
            records.append(own_record)
    targets = sorted((target for _, own in trained for target in own), key=lambda t: names.index(t.name))
    return TableModel(
        inputs.columns, encodings, members, targets, dataset.source, record | {"networks": records}
    )
