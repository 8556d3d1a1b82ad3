"""Turns the workflow's keywords into options, and adds the arguments that only the command line has."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from bpnn.workflow import options

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `bpnn train` saved.")]
TableFile = Annotated[Path, Argument(metavar="FILE", help="A table: CSV or other text, Excel, Parquet, ...")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Command = Callable[..., None]


def options_of(function: Callable[..., Any], *only: str) -> Callable[[Command], Command]:
    """Give a command that ends in `json, **keywords` options for the function's keywords, or `only` some."""

    def decorate(command: Command) -> Command:
        *own, json, _ = inspect.signature(command).parameters.values()
        for parameter in inspect.signature(function).parameters.values():
            own_type, *declared = get_args(parameter.annotation) or [None]
            if (
                declared
                and isinstance(declared[0], options.Option)
                and parameter.name in (only or [parameter.name])
            ):
                metavar, help, command_type = declared[0]
                # A plain flag has no --no- form.
                names = [f"--{parameter.name.replace('_', '-')}"] if own_type is bool else []
                option = Option(*names, metavar=metavar, help=help)
                own.append(parameter.replace(annotation=Annotated[command_type or own_type, option]))
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, json)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
