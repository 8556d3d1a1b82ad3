"""A checkpoint's files: JSON values with arrays among them, in safetensors. Reading one runs no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bpnn.solvers.monitor import State
from bpnn.support.arrays import Array
from bpnn.support.files import replacing

SUFFIX = ".safetensors"
ARRAY = "__array__"


def write_state(path: Path, state: State, *, durable: bool = True) -> None:
    arrays: dict[str, Array] = {}

    def set_aside(value: Any) -> object:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {ARRAY: name}

    text = json.dumps(state, default=set_aside)
    content = save(arrays, {"state": text, "crc32": _checksum(text, arrays)})
    with replacing(path, durable=durable) as temporary:
        temporary.write_bytes(content)


def read_state(path: Path) -> State | None:
    """Return None if the file is missing or damaged."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (FileNotFoundError, SafetensorError, TypeError):  # the last for a type that NumPy lacks
        return None
    text = metadata.get("state", "")
    if metadata.get("crc32") != _checksum(text, arrays):
        return None
    return json.loads(text, object_hook=lambda value: arrays[value[ARRAY]] if ARRAY in value else value)


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum))
    return str(checksum)
