"""Fitting a TableModel: learn the preprocessing from a Dataset, then train the networks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError, SettingError
from bpnn.nn.layers import Architecture
from bpnn.solvers.blas import one_blas_thread
from bpnn.storage.model_file import Description
from bpnn.streaming.local import LocalTable
from bpnn.streaming.sample import draw_sample, sample_size
from bpnn.streaming.table import should_stream
from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.domain import Domain
from bpnn.tabular.ensemble.links import with_best_links
from bpnn.tabular.ensemble.training import fit_ensemble
from bpnn.tabular.model import Member, TableModel, TrainedNetwork
from bpnn.tabular.network_fit import FitContext, Interrupted, Progress, Trained
from bpnn.tabular.preprocessing.features import Feature, encode, row_blocks, width_of
from bpnn.tabular.preprocessing.learning import LearnedInputs, estimated_width
from bpnn.tabular.settings import Settings
from bpnn.tabular.single_network import fit_single_network
from bpnn.tabular.targets import LOG_LINKED, RegressionTarget
from bpnn.tabular.training_data import TrainingData, encode_dataset

MOST_ROWS_FOR_TOTALS = 200_000


def fit_table_model(dataset: Dataset, settings: Settings, progress: Progress | None = None) -> TableModel:
    """`progress` is called from several threads. After Ctrl-C, `Interrupted` has the best model so far."""
    context, rng = FitContext.of(settings, progress), RandomState(settings.seed)
    with one_blas_thread():
        inputs, groups, lows = encode_dataset(dataset if dataset.blocks else in_blocks_if_large(dataset))
        domain = Domain.learn(
            inputs.columns, inputs.features, inputs.ranges, groups[0].matrix[: groups[0].n_training]
        )
    if lows:
        groups[:1] = _by_loss(groups[0], lows, context)
    elif settings.loss != "auto":
        raise SettingError(
            f"The loss {settings.loss} is for quantities, and the target holds classes. Leave it out."
        )
    fit = fit_single_network if settings.is_plain else fit_ensemble
    record: Description = {"seed": settings.seed, "left_out": {**dataset.left_out, **inputs.left_out}}
    trained: list[Trained] = []
    try:
        for number, data in enumerate(groups):
            trained.append(fit(data, rng, context.part(1 / (len(groups) - number))))
            trained[-1] = _with_right_totals(trained[-1], data)
    except KeyboardInterrupt as interrupt:
        trained += filter(None, [Interrupted.result_of(interrupt)])
        if not trained:
            raise
        waiting = groups[len(trained) :]
        record["interrupted"] = {"untrained": [target.name for data in waiting for target in data.targets]}
        raise Interrupted(
            _assembled(dataset, inputs, domain, [*trained, *map(_prior, waiting)], record)
        ) from None
    return _assembled(dataset, inputs, domain, trained, record)


def _by_loss(data: TrainingData, lows: dict[str, float], context: FitContext) -> list[TrainingData]:
    """Give the quantities their losses. A Poisson or Tweedie target has networks of its own."""
    settings, is_auto = context.settings, context.settings.loss == "auto"
    targets = [
        target.with_loss(
            "squared_error" if is_auto else settings.loss, y, lows[target.name], settings.quantile
        )
        for target, y in zip(data.targets, data.values[: data.n_training].T, strict=True)
        if isinstance(target, RegressionTarget)
    ]
    if is_auto and not settings.is_plain:
        targets = with_best_links(data.with_targets(targets), lows, context)
    groups = [[t for t in targets if not t.variance_power], *([t] for t in targets if t.variance_power)]
    return [data.with_targets(group) for group in groups if group]


def _with_right_totals(trained: Trained, data: TrainingData) -> Trained:
    networks, targets = trained
    if not any(isinstance(t, RegressionTarget) and t.criterion in LOG_LINKED for t in targets):
        return trained
    some = data.take(some_rows(data.n_training, MOST_ROWS_FOR_TOTALS))
    outputs = np.zeros(some.values.shape)
    for features in {id(each.features): each.features for each in networks}.values():
        for rows in row_blocks(len(outputs), width_of(features)):
            X = encode(features, some.matrix[rows], float)
            for network, _, _, blend in (each for each in networks if each.features is features):
                outputs[rows] += network.forward(X.astype(network.parameters.dtype)) * blend
    return networks, [
        target.with_mean(outputs[:, [j]], some.values[:, j], some.weight)
        for j, target in enumerate(targets)
        if isinstance(target, RegressionTarget)
    ]


def fit_fold(dataset: Dataset, train_idx: Array, settings: Settings) -> TableModel:
    """The rows are copied only now, so that many waiting jobs can share one frame."""
    try:
        return fit_table_model(replace(dataset.take(train_idx), n_saved=len(dataset.frame)), settings)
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
        return replace(dataset, frame=draw_sample(blocks := LocalTable.over(frame)).frame, blocks=blocks)
    return dataset


def _prior(data: TrainingData) -> Trained:
    """For targets whose turn has not come: a network that gives the mean, or each class's share."""
    architecture = Architecture.mlp((width_of(data.features), data.n_outputs), (data.targets[0].activation,))
    network = Perceptron(architecture, np.zeros(architecture.n_parameters))
    if not data.is_regression:
        logs = np.log(1 + np.bincount(data.Y[:, 0], data.weight, max(data.n_outputs, 2)))
        network.biases[0][:] = logs[1] - logs[0] if data.n_outputs == 1 else logs
    return [TrainedNetwork(network, data.features, {}, [1.0] * len(data.targets))], data.targets


def _assembled(
    dataset: Dataset, inputs: LearnedInputs, domain: Domain, trained: Sequence[Trained], record: Description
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
        inputs.columns, encodings, members, targets, dataset.source, record | {"networks": records}, domain
    )
