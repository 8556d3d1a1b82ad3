"""`bpnn.train`, `bpnn.search` and `bpnn.evaluate`. Their keywords are their commands' options."""

from typing import TYPE_CHECKING, Any

from bpnn.workflow import options as o

if TYPE_CHECKING:
    from bpnn.workflow.result import Result


def train(
    data: Any,
    target: o.Target = None,
    *,
    out: o.Out = None,
    report: o.Report = None,
    task: o.Task = None,
    features: o.Features = None,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    group: o.Group = None,
    keep_wild: o.KeepWild = False,
    hidden: o.Hidden = None,
    activation: o.Activation = None,
    solver: o.Solver = None,
    learning_rate: o.LearningRate = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    l2: o.L2 = None,
    restarts: o.Restarts = 1,
    loss: o.LossName = "auto",
    quantile: o.Quantile = 0.5,
    folds: o.Folds = None,
    test_fraction: o.TestFraction = None,
    test_file: o.TestFile = None,
    test_sheet: o.TestSheet = None,
    split: o.SplitBy = None,
    max_time: o.MaxTime = None,
    precision: o.Precision = None,
    device: o.Device = "cpu",
    stream: o.Stream = None,
    scratch: o.Scratch = None,
    scheduler: o.Scheduler = None,
    checkpoint: o.CheckpointFolder = None,
    resume: o.Resume = False,
    seed: o.Seed = 0,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    verbose: bool = False,
) -> "Result":
    """Train a model on a table, and test it beside a linear model and a constant guess.

    `data` is a path or a frame, and `target` is by default its last column. `bpnn train --help` explains the
    keywords. No file is written unless one is named, and nothing is printed unless `verbose` is on.
    """
    arguments = dict(locals())
    from bpnn.workflow.experiment import run_train

    return run_train(o.Request.of(arguments), arguments)


def search(
    data: Any,
    target: o.Target = None,
    *,
    out: o.Out = None,
    report: o.Report = None,
    plot: o.Plot = None,
    sizes: o.Sizes = None,
    solvers: o.Solvers = None,
    restarts: o.SearchRestarts = None,
    folds: o.SearchFolds = 5,
    activation: o.Activation = None,
    epochs: o.Epochs = None,
    task: o.Task = None,
    features: o.Features = None,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    group: o.Group = None,
    keep_wild: o.KeepWild = False,
    split: o.SplitBy = None,
    test_fraction: o.TestFraction = None,
    test_file: o.TestFile = None,
    test_sheet: o.TestSheet = None,
    device: o.Device = "cpu",
    scheduler: o.Scheduler = None,
    seed: o.Seed = 0,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    verbose: bool = False,
) -> "Result":
    """Choose a hidden size and a solver by cross-validation, and train and test it as `train` does.

    It is the smallest whose error is within one standard error of the best. `sizes` is a list such as
    [4, 8, (16, 16)]. `result.metrics["search"]` has every candidate's error.
    """
    request = o.Request.of(locals())._replace(folds=None)  # these folds choose a network, and do not test it
    from bpnn.tabular.settings import Settings
    from bpnn.workflow.search import run_search

    settings = Settings([1], activation, epochs=epochs, seed=seed, device=device)
    return run_search(request, settings, sizes, solvers, restarts, folds)


def evaluate(
    model: Any,
    data: Any,
    *,
    report: o.Report = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    verbose: bool = False,
) -> "Result":
    """Measure a model on a table that has the true answers.

    `model` is a fitted estimator, such as `train(...).model`, or its file. `data` is a path or a frame.
    """
    request = o.Request.of(locals())
    from bpnn.workflow.evaluation import run_evaluate

    return run_evaluate(model, request)
