"""The `bpnn` command. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from bpnn.cli import export, inspect, predict, teaching, training
from bpnn.cli.printing import note
from bpnn.errors import BpnnError
from bpnn.support.ram import spare_address_space
from bpnn.support.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # users' text in a message must not be read as markup
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    training.train,
    predict.predict,
    training.evaluate,
    inspect.inspect,
    training.search,
    export.export,
    teaching.demo,
    teaching.trace,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bpnn {__version__}")
        raise typer.Exit


@app.callback()
def bpnn(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train back-propagation networks on tables, and predict with them."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, or with 2 and one message if the input was bad."""
    spare_address_space()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a label's characters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app(arguments, prog_name="bpnn")
    except BpnnError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except MemoryError:
        _fail("There is not enough memory. Use a smaller network or table, or train with --stream.")


def _fail(message: str) -> NoReturn:
    note(f"Error: {message}")
    raise SystemExit(2)
