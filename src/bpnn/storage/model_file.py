"""The model file: safetensors arrays and one versioned JSON description. Opening it runs no code.

docs/model-file.md specifies the format. Every later release must read what this one writes.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import ModelFileError
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, all_finite
from bpnn.support.files import PathLike, replacing
from bpnn.support.ram import check_room
from bpnn.support.version import __version__

FORMAT = 1  # raise it when an earlier release would misread a new file
METADATA_KEY = "bpnn"
COPIES = 3  # of a file's arrays while it opens: as read, joined, and in the model

Description: TypeAlias = dict[str, Any]


class StoredModel(NamedTuple):
    kind: str
    description: Description
    arrays: dict[str, Array]


def write_model(path: PathLike, kind: str, description: Description, arrays: Mapping[str, Array]) -> None:
    """Write the file all at once. NumPy's scalars in the description are stored as Python's."""
    # safetensors copies an array's memory as it lies, whatever its strides.
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    envelope = {
        "format": FORMAT,
        "text_sha256": "",
        "written_by": __version__,
        "kind": kind,
        "sha256": _digest(packed),
        "description": description,
    }
    text = json.dumps(envelope, default=_plain)
    content = save(packed, {METADATA_KEY: text.replace('""', f'"{_text_digest(text)}"', 1)})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read_model(path: PathLike) -> StoredModel:
    try:
        if not starts_like_model(path):
            raise _foreign(path)
        check_room_to_open(path)
        with reporting_damage(path), safe_open(path, "numpy") as file:
            envelope = _envelope(path, file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            if _digest(arrays) != envelope["sha256"]:
                raise ValueError("its arrays do not match their checksum")
            return StoredModel(str(envelope["kind"]), dict(envelope["description"]), arrays)
    except SafetensorError as error:
        raise ModelFileError(
            f"{path} is truncated or damaged ({error}). Copy it again, or train the model again."
        ) from error
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror or error}.") from error


def newer_writer(path: PathLike) -> str | None:
    """Return the release that wrote a readable file, if it is later than this one."""
    with reporting_damage(path), safe_open(path, "numpy") as file:
        writer = _envelope(path, file.metadata()).get("written_by")
        theirs, ours = (re.findall(r"\d+", str(release))[:3] for release in (writer, __version__))
        return ".".join(theirs) if [*map(int, theirs)] > [*map(int, ours)] else None


def check_room_to_open(path: PathLike, copies: int = COPIES) -> None:
    needed = copies * Path(path).stat().st_size
    check_room(needed, f"Opening {path}", "Open it on a machine with more.", ModelFileError)


def starts_like_model(path: PathLike) -> bool:
    """Whether a file opens as safetensors does: a length of 8 bytes, little-endian, then a JSON object."""
    with Path(path).open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Turn the errors of rebuilding a model from a faulty description into one that names the file."""
    try:
        yield
    except ModelFileError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(
            f"{path} is damaged: {fault}. Copy it again, or train the model again."
        ) from error


def store_perceptron(perceptron: Perceptron, prefix: str = "") -> tuple[Description, dict[str, Array]]:
    """Return its shape, and its arrays under the names `<prefix>weights.0`, `<prefix>biases.0`, ..."""
    arrays = {
        prefix + layer.stored_name(name): array
        for layer in perceptron.architecture.layers
        for name, array in layer.views(perceptron.parameters).items()
    }
    return perceptron.architecture.describe(), arrays


def restore_perceptron(
    description: Description,
    arrays: Mapping[str, Array],
    prefix: str = "",
    *,
    engine: str = "cpu",
    n_jobs: int | None = None,
) -> Perceptron:
    """Undo `store_perceptron`. Native code trusts these shapes, so anything amiss raises here."""
    architecture = Architecture.from_description(description)
    parts = [
        (prefix + layer.stored_name(name), shape)
        for layer in architecture.stored_layers
        for name, shape in layer.shapes.items()
    ]
    dtype = arrays[parts[0][0]].dtype
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"its weights are {dtype}, not float32 or float64")
    for name, shape in parts:
        if (array := arrays[name]).shape != shape or array.dtype != dtype:
            raise ValueError(f"{name} is {array.dtype} {array.shape}, not {dtype} {shape}")
        if not all_finite(array):
            raise ValueError(f"{name} holds NaN or infinity")
    return Perceptron(
        architecture, np.concatenate([arrays[name].ravel() for name, _ in parts]), engine, n_jobs
    )


def _envelope(path: PathLike, metadata: Mapping[str, str]) -> Description:
    if METADATA_KEY not in metadata:
        raise _foreign(path)
    envelope = json.loads(text := metadata[METADATA_KEY])
    if envelope["format"] > FORMAT:
        raise ModelFileError(
            f"{path} has format {envelope['format']}, written by a newer bpnn. This is bpnn {__version__}, "
            f"which reads formats up to {FORMAT}. Upgrade bpnn."
        )
    if (digest := envelope.get("text_sha256")) and digest != _text_digest(text.replace(digest, "", 1)):
        raise ValueError("its description does not match its checksum")
    return envelope


def _foreign(path: PathLike) -> ModelFileError:
    if not Path(path).stat().st_size:
        return ModelFileError(f"{path} is empty, not a bpnn model. Copy it again, or train the model again.")
    return ModelFileError(
        f"{path} is not a bpnn model. Give a file that `bpnn train` or `save` wrote; "
        "in a command, it comes before the table."
    )


def _digest(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _text_digest(text: str) -> str:
    """A changed digit in a column's scale would give wrong predictions as surely as one in a weight."""
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a model's description cannot hold {type(value).__name__}")
