"""Writing a model, preprocessing included, in a form that runs without bpnn.

`describing` turns any model into a graph of `steps`, by `tracing` the code that the model itself predicts
with. Each output is a rendering of that graph.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bpnn.errors import SettingError, check_choice
from bpnn.support.files import PathLike, check_writable, replacing

if TYPE_CHECKING:
    from bpnn.exporting.describing import ModelGraph


class ExportFormat(NamedTuple):
    module: str
    suffixes: tuple[str, ...]
    most_weights: int  # about where the programs that read it fail
    needs_plain_network: bool = False


FORMATS = {
    "onnx": ExportFormat("onnx_graph", (".onnx",), 500_000_000),
    "c": ExportFormat("c_source", (".c",), 50_000_000),
    "python": ExportFormat("python_source", (".py",), 100_000_000),
    "matlab": ExportFormat("matlab_source", (".m",), 5_000_000, needs_plain_network=True),
    "xlsx": ExportFormat("workbook", (".xlsx",), 2_000_000, needs_plain_network=True),
    "formula": ExportFormat("equations", (".txt", ".tex"), 2_000_000, needs_plain_network=True),
}
SUFFIXES = {suffix: name for name, each in FORMATS.items() for suffix in each.suffixes}


def export(model: Any, path: PathLike, to: str | None = None) -> None:
    """Write any of bpnn's models so that raw inputs give predictions in the original units.

    to: onnx, c or python; for a single plain network also matlab, xlsx or formula, which is LaTeX if the
    name ends in .tex. By default the end of the file's name decides.
    """
    from bpnn.exporting.describing import describe

    write(describe(model), Path(path), choose_format(Path(path), to))


def choose_format(path: Path | None, to: str | None) -> str:
    implied = SUFFIXES.get(path.suffix.lower()) if path else None
    if to is None and implied is None:
        raise SettingError(
            f"Say what to export to ({', '.join(FORMATS)}), or end the file's name with {' '.join(SUFFIXES)}."
        )
    to = str(implied if to is None else to).lower()
    check_choice("The format", to, FORMATS)
    if path and implied not in (None, to) and path.suffix.lower() != ".txt":
        suffix = FORMATS[to].suffixes[0]
        raise SettingError(f"{path} is named for the format {implied}, not {to}. End its name with {suffix}.")
    return to


def write(model: "ModelGraph", path: Path, to: str) -> None:
    from bpnn.storage.model_file import starts_like_model

    check_writable(path)
    if path.is_file() and starts_like_model(path):
        raise SettingError(f"Writing {path} would overwrite a saved model. Choose another name.")
    if to == "xlsx" and path.is_file() and path.stat().st_size:  # beside pumps.bpnn, pumps.xlsx is the data
        from bpnn.exporting.workbook import is_export

        if not is_export(path):
            raise SettingError(f"{path} is not an earlier export, so it may hold data. Choose another name.")
    content = render(model, path, to)
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def render(model: "ModelGraph", path: Path, to: str) -> str | bytes:
    module, _, most_weights, needs_plain_network = FORMATS[to]
    if needs_plain_network and not model.is_plain:
        count = len(model.networks)
        raise SettingError(
            f"The format {to} needs a single plain network, and this model "
            f"{f'is a blend of {count}' if count > 1 else 'has an embedding layer'}. Export it to onnx, c or "
            "python, or give the hidden sizes to train one that qualifies: `bpnn train FILE --hidden 10`, "
            "or hidden_layer_sizes=10 in Python."
        )
    if (weights := sum(network.parameters.size for network in model.networks)) > most_weights:
        raise SettingError(
            f"The model has {weights:,} weights, and the limit for {to} is {most_weights:,}. "
            "Choose another format, or train a smaller network."
        )
    is_latex = to == "formula" and path.suffix.lower() == ".tex"
    renderer = import_module(f"bpnn.exporting.{'latex' if is_latex else module}")
    return renderer.render(model, path) if to == "matlab" else renderer.render(model)
