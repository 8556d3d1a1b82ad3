"""`bpnn train`: from a table to a model file and its test figures."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bpnn.cli import options
from bpnn.cli.interruption import on_ctrl_c
from bpnn.cli.printing import note
from bpnn.cli.rescue import rescue
from bpnn.errors import SettingError
from bpnn.support.files import replacing

EXAMPLE = Path("example.csv")


def train(
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="The table to learn from, or a folder of its parts.")
    ] = None,
    example: Annotated[bool, Option("--example", help=f"Write {EXAMPLE} and train on that.")] = False,
    target: options.Targets = None,
    out: options.Out = None,
    report: options.Report = None,
    task: options.Task = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    hidden: Annotated[str | None, Option(metavar="SIZES", help="Hidden layers, such as 32,32.")] = None,
    activation: options.Activation = None,
    solver: Annotated[
        str | None, Option(metavar="NAME", help="sgd, adam, lbfgs, lm, br, scg or rprop.")
    ] = None,
    learning_rate: Annotated[float | None, Option(metavar="RATE", help="For sgd and adam: the peak.")] = None,
    epochs: options.Epochs = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="For sgd and adam: rows a step.")] = None,
    l2: Annotated[float | None, Option(metavar="LAMBDA", help="The penalty on squared weights.")] = None,
    restarts: options.Restarts = 1,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Cross-validate, then train on all rows.  [default: 5 under 500 rows]"),
    ] = None,
    test_fraction: options.TestFraction = None,
    test_file: options.TestFile = None,
    test_sheet: options.TestSheet = None,
    split: options.SplitBy = "random",
    max_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The time to spend on training, in all; every network gets a little."),
    ] = None,
    precision: Annotated[
        str | None, Option(metavar="NAME", help="bf16 speeds up wide layers under sgd and adam.")
    ] = None,
    device: options.Device = "cpu",
    stream: Annotated[
        bool | None,
        Option("--stream/--no-stream", help="Train from disk, in blocks.  [default: if memory is short]"),
    ] = None,
    scratch: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            writable=True,
            help="For streaming's working copy.  [default: MODEL's folder]",
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep the state of training here, to resume after a crash."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint, if there is one.")] = False,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    json: options.Json = False,
) -> None:
    """Train a network on a table, test it and save it.

    By default the model is a blend of networks, sized to the table. --hidden, --solver or another setting
    of a network asks for one plain network; those that you leave out then suit the solver and the table.
    """
    job = None
    with on_ctrl_c(lambda: rescue(job, checkpoint, json)):
        from bpnn.cli.job import Job
        from bpnn.cli.request import Request
        from bpnn.tabular import Settings
        from bpnn.training.checkpoints import check_resume

        network = _sizes(hidden), activation, solver, learning_rate, epochs, batch_size, l2, restarts
        settings = Settings(*network, seed, max_time, precision=precision, device=device)
        if example == (file is not None):
            raise SettingError("Give either a table, as in `bpnn train table.csv`, or --example.")
        check_resume(checkpoint, resume)
        reading = options.Reading(sheet, encoding, header, decimal, date_order)
        roles = options.Roles(target, features, ignore, categorical, task)
        testing = options.Testing(split, test_fraction, test_file, folds, test_sheet)
        request = Request(file or _write_example(), reading, roles, testing, seed)
        job = Job(request, out, report, place=options.Place(stream, scratch, scheduler))
        with job.checkpointing(settings, checkpoint, resume) as settings:
            models = job.fit(settings)
        job.finish(*models, json)


def _sizes(hidden: str | None) -> list[int] | None:
    if hidden is None:
        return None
    try:
        return [int(size) for size in re.split(r"[\s,，x×]+", hidden.strip(" ()[],"))]
    except ValueError:
        raise SettingError(f"--hidden takes whole numbers, such as 10 or 32,32; got {hidden!r}.") from None


def _write_example() -> Path:
    from bpnn.cli.example import example_csv

    content = example_csv().encode()
    if EXAMPLE.exists() and EXAMPLE.read_bytes() != content:
        raise SettingError(f"Another {EXAMPLE} is here already. Rename it, or run this in another folder.")
    with replacing(EXAMPLE) as temporary:
        temporary.write_bytes(content)
    note(f"Wrote {EXAMPLE}, a generated table of beams and how far they bend.")
    return EXAMPLE
