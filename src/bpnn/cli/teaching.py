"""`bpnn demo` and `bpnn trace`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bpnn.errors import SettingError

if TYPE_CHECKING:
    from bpnn.network import Network

PICTURE_TYPES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Short, distinct numbers, so that each can be followed through a calculation by hand.
EXAMPLE_START = [[[0.1, 0.4], [-0.2, 0.3]], [[0.6], [-0.7]]], [[0.15, -0.25], [0.05]]
EXAMPLE_X, EXAMPLE_Y = "1,0.5", "1"


class Demo(StrEnum):
    planar = "planar"
    xor = "xor"
    digits = "digits"


def demo(
    name: Annotated[Demo, typer.Argument(case_sensitive=False, help="Which example to run.")],
    out: Annotated[
        Path | None, typer.Option(help="Where planar saves its picture.  [default: planar.png]")
    ] = None,
) -> None:
    """Run a textbook example.

    planar is batch back-propagation at two learning rates, xor is online back-propagation down to a goal,
    and digits is a regularised network with ten classes.
    """
    from bpnn.cli import demos
    from bpnn.support.files import check_writable

    if name is Demo.planar:
        picture = out or Path("planar.png")
        if picture.suffix.lower() not in PICTURE_TYPES:
            raise SettingError(f"--out must end in one of {', '.join(PICTURE_TYPES)}; got {picture}.")
        check_writable(picture)
        lines = demos.planar(picture)
    elif out is not None:
        raise SettingError(f"The {name} demo draws no picture. Leave out --out.")
    else:
        lines = demos.xor() if name is Demo.xor else demos.digits()
    for line in lines:
        print(line, flush=True)


def trace(
    model: Annotated[Path | None, typer.Argument(help="A file that Network.save wrote.")] = None,
    x: Annotated[str | None, typer.Option(help="The sample's inputs, such as 1,0.5.")] = None,
    y: Annotated[str | None, typer.Option(help="Its targets, or its class, counted from 0.")] = None,
    sizes: Annotated[str | None, typer.Option(help="Units a layer, inputs first, such as 2,3,1.")] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(help="A layer's W, a row for each unit in: '0.1,0.4;-0.2,0.3'. Repeat for each layer."),
    ] = None,
    biases: Annotated[
        list[str] | None, typer.Option(help="A layer's biases. Repeat for each layer.  [default: 0]")
    ] = None,
    activation: Annotated[
        str | None, typer.Option(help="Of the hidden layers: one name, or one each.  [default: sigmoid]")
    ] = None,
    output: Annotated[str | None, typer.Option(help="The output's activation.  [default: sigmoid]")] = None,
    loss: Annotated[str | None, typer.Option(help="squared or cross_entropy.  [default: squared]")] = None,
    l2: Annotated[float | None, typer.Option(help="The penalty's factor.  [default: 0]")] = None,
    seed: Annotated[int | None, typer.Option(help="For the weights drawn for --sizes.  [default: 0]")] = None,
    learning_rate: Annotated[float, typer.Option(help="The rate of the update.")] = 0.5,
    digits: Annotated[int, typer.Option(min=1, max=17, help="Significant digits to print.")] = 6,
) -> None:
    """Print one step of back-propagation, to check by hand.

    Without options it uses a built-in 2-2-1 network and sample. For your own, give a saved MODEL, --weights
    or --sizes, and a sample in --x and --y.
    """
    options = {"sizes": sizes, "weights": weights, "biases": biases, "activation": activation}
    settings: dict[str, Any] = {**options, "output": output, "loss": loss, "l2": l2, "seed": seed}
    given = {name: value for name, value in settings.items() if value is not None}
    if model and given:
        raise SettingError(f"{model} already describes a network. Leave out --{', --'.join(given)}.")
    network = _saved_network(model) if model else _described_network(**given)
    if not (model or sizes or weights):
        x, y = x or EXAMPLE_X, y or EXAMPLE_Y
    n_inputs, *_, n_outputs = network.sizes
    sample, targets = _numbers("--x", x or ""), _numbers("--y", y or "")
    if len(sample) != n_inputs or len(targets) not in (1, n_outputs):
        raise SettingError(
            f"A network of sizes {list(network.sizes)} needs a sample: {n_inputs} in --x and {n_outputs} in "
            f"--y, separated by commas. Got {len(sample)} and {len(targets)} numbers."
        )
    print(network.trace([sample], targets, learning_rate).text(digits))


def _saved_network(path: Path) -> "Network":
    from bpnn.network import Network
    from bpnn.storage.loading import load

    network = load(path)
    if not isinstance(network, Network):
        raise SettingError(f"{path} holds another kind of model. trace needs a file that Network.save wrote.")
    return network


def _described_network(
    sizes: str | None = None,
    weights: list[str] | None = None,
    biases: list[str] | None = None,
    activation: str = "sigmoid",
    output: str = "sigmoid",
    loss: str = "squared",
    l2: float = 0.0,
    seed: int | None = None,
) -> "Network":
    from bpnn.network import Network

    if seed is not None and (weights or not sizes):
        raise SettingError("--seed draws the weights for --sizes. These weights are given, so leave it out.")
    init: Any = "glorot" if sizes else EXAMPLE_START
    shape: Any = _numbers("--sizes", sizes) if sizes else [2, 2, 1]
    if weights:
        init = [_matrix(text) for text in weights]
        if not sizes:
            shape = [len(init[0]), *(len(W[0]) for W in init)]
    names = re.split(r"\s*,\s*", activation.strip().lower())
    hidden = names[0] if len(names) == 1 else names
    network = Network(shape, hidden, output.lower(), loss.lower(), l2, init, seed or 0)
    if init == "glorot":  # to be worked by hand, the numbers must be exactly those printed
        network.weights = [W.round(2) for W in network.weights]
    if biases:
        network.biases = [_numbers("--biases", text) for text in biases]
    return network


def _matrix(text: str) -> list[list[float]]:
    rows = [_numbers("--weights", row) for row in text.strip("[]; ").split(";")]
    if not rows[0] or any(len(row) != len(rows[0]) for row in rows):
        raise SettingError(f"--weights needs rows of equal length, such as '0.1,0.4;-0.2,0.3'; got {text!r}.")
    return rows


def _numbers(option: str, text: str) -> list[float]:
    """Read numbers between commas, semicolons or spaces, in brackets or not, as in MATLAB."""
    try:
        return [float(word) for word in re.sub("[,;]", " ", text.strip("[]() ")).split()]
    except ValueError:
        raise SettingError(f"{option} needs numbers between commas, such as 1,0.5; got {text!r}.") from None
