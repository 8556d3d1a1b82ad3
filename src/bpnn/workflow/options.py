"""Each option of the workflow, declared once: a function's keyword, and from that its command's option.

Nothing heavy is imported here or in `api`, so that `bpnn --help` is instant.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple


class Option(NamedTuple):
    metavar: str | None
    help: str
    command_type: Any = None  # what the command line parses, where Python takes more than that


File = str | os.PathLike[str] | None
Columns = str | int | Sequence[str | int] | None


def _file(metavar: str, help: str) -> Option:
    return Option(metavar, help, Path | None)


def _list(metavar: str, help: str) -> Option:
    return Option(metavar, help, list[str] | None)


Target = Annotated[Columns, _list("COLUMNS", "What to predict: names, or positions from 1.  [default: last]")]
Features = Annotated[Columns, _list("COLUMNS", "Use only these as inputs.")]
Ignore = Annotated[Columns, _list("COLUMNS", "Leave these out.")]
Categorical = Annotated[Columns, _list("COLUMNS", "Read these as labels, even if they look like numbers.")]
Group = Annotated[
    Columns, _list("COLUMNS", "Hold out together the rows of one specimen, patient or machine.")
]
KeepWild = Annotated[bool, Option(None, "Learn from target values that the other rows cannot explain, too.")]
Task = Annotated[str | None, Option("NAME", "regression or classification.  [default: guessed]")]

Out = Annotated[File, _file("MODEL", "Where to save the model.  [default: FILE's name, .bpnn]")]
Report = Annotated[File, _file("PAGE", "Write figures and plots to this HTML file.")]
Plot = Annotated[File, _file("FILE", "Draw error against size in a .png, .svg or .pdf file.")]

READING = ("sheet", "encoding", "header", "decimal", "date_order")
Sheet = Annotated[str | None, Option("NAME", "The sheet of a workbook.")]
Encoding = Annotated[str | None, Option("NAME", "A text file's encoding, such as gbk.")]
Header = Annotated[bool | None, Option(None, "Whether there is a row of names.  [default: guessed]")]
Decimal = Annotated[str | None, Option("MARK", "The decimal mark, . or , if 1,234 is in doubt.")]
DateOrder = Annotated[str | None, Option("ORDER", "dmy, mdy or ymd, if 01/02/03 is in doubt.")]

SplitBy = Annotated[
    str | None, Option("HOW", "random, or ordered to test on the latest rows.  [default: to suit the rows]")
]
TestFraction = Annotated[
    float | None, Option("SHARE", "Rows held out to test; 0 for none.  [default: 0.2 from 500 rows]")
]
TestFile = Annotated[Any, _file("FILE", "Test on this table, and train on all of FILE.")]
TestSheet = Annotated[str | None, Option("NAME", "Test on this sheet of --test-file, or else of FILE.")]
Folds = Annotated[
    int | None, Option("K", "Cross-validate, then train on all rows.  [default: 5 under 500 rows]")
]

Hidden = Annotated[
    int | str | Sequence[int] | None, Option("SIZES", "Hidden layers, such as 32,32.", str | None)
]
Activation = Annotated[str | None, Option("NAME", "sigmoid, tanh, relu, leaky_relu, silu or identity.")]
Solver = Annotated[str | None, Option("NAME", "sgd, adam, lbfgs, lm, br, scg or rprop.")]
LearningRate = Annotated[float | None, Option("RATE", "For sgd and adam: the peak.")]
Epochs = Annotated[int | None, Option("N", "The most passes over the rows.")]
BatchSize = Annotated[int | None, Option("N", "For sgd and adam: rows a step.")]
L2 = Annotated[float | None, Option("LAMBDA", "The penalty on squared weights.")]
LossName = Annotated[
    str, Option("NAME", "auto, squared_error, absolute_error, quantile, poisson, tweedie or log.")
]
Quantile = Annotated[float, Option("SHARE", "The one that the quantile loss predicts.")]
Restarts = Annotated[int, Option("N", "Train from N starts and keep the best.")]
MaxTime = Annotated[
    float | None, Option("SECONDS", "The time to spend on training, in all; every network gets a little.")
]
Precision = Annotated[str | None, Option("NAME", "bf16 speeds up wide layers under sgd and adam.")]
Seed = Annotated[int, Option("N", "Decides the split, the start and the shuffles.")]

Sizes = Annotated[
    int | str | Sequence[int | str | Sequence[int]] | None,
    _list("LIST", "Hidden sizes, such as 3-10,20,16x16.  [default: 1,2,4,8,...]"),
]
Solvers = Annotated[
    str | Sequence[str] | None,
    _list("LIST", "Such as lm,scg.  [default: adam, and lm, br and lbfgs where quick]"),
]
SearchRestarts = Annotated[
    int | None, Option("N", "Starts for each network.  [default: 3; 1 over 10,000 rows]")
]
SearchFolds = Annotated[int, Option("K", "The folds that every network is scored on.")]

Device = Annotated[str, Option("NAME", "cpu, or cuda to train on an NVIDIA GPU.")]
Stream = Annotated[bool | None, Option(None, "Train from disk, in blocks.  [default: if memory is short]")]
Scratch = Annotated[File, _file("FOLDER", "For streaming's working copy.  [default: MODEL's folder]")]
Scheduler = Annotated[str | None, Option("ADDRESS", "Train on the workers of this Dask scheduler.")]
CheckpointFolder = Annotated[
    File, _file("FOLDER", "Keep the state of training here, to resume after a crash.")
]
Resume = Annotated[bool, Option(None, "Go on from the checkpoint, if there is one.")]


class Request(NamedTuple):
    """The arguments of a call that say what to read, what to test on and what to write."""

    data: Any
    target: Columns = None
    features: Columns = None
    ignore: Columns = None
    categorical: Columns = None
    group: Columns = None
    keep_wild: bool = False
    task: str | None = None
    split: str | None = None
    test_fraction: float | None = None
    test_file: Any = None
    test_sheet: str | None = None
    folds: int | None = None
    out: Path | None = None
    report: Path | None = None
    plot: Path | None = None
    stream: bool | None = False
    scratch: Path | None = None
    scheduler: str | None = None
    checkpoint: Path | None = None
    resume: bool = False
    sheet: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    verbose: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Request":
        own = {name: value for name, value in arguments.items() if name in cls._fields}
        files = ("data", "test_file", "out", "report", "plot", "scratch", "checkpoint")
        own |= {name: Path(own[name]) for name in files if isinstance(own.get(name), str | os.PathLike)}
        return cls(**own)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_table`."""
        return {name: getattr(self, name) for name in READING}
