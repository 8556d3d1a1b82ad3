"""Memory, streams and CUDA graphs. Under Triton's interpreter there is only memory, and it is the host's."""

import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np
import torch
import triton

from bpnn.errors import DataError
from bpnn.support.arrays import Array, Inputs, is_sparse

Tensor: TypeAlias = Any

INTERPRETED = triton.knobs.runtime.interpret
UPLOAD_NUMBERS = 2**24  # converted on the host at a time

# A capture is spoiled by another capture, and by memory or graphs being given back to CUDA while it lasts.
# Launches take turns too, so that a kernel is compiled once; the interpreter is not thread-safe at all.
DEVICE_LOCK = threading.RLock()
_graphs: list[tuple[weakref.ref[Any], Any]] = []  # with their owners; dropped only by the holder of the lock


def cublas_is_exact(dtype: np.dtype[Any]) -> bool:
    """A setting of the whole process, which is not ours to change, can turn its float32 into TF32."""
    return dtype == np.float64 or torch.backends.cuda.matmul.fp32_precision in ("none", "ieee")


class Device:
    """One stream. Every allocation, copy and launch is made on it, which is all that orders them."""

    def __init__(self) -> None:
        self.stream = None if INTERPRETED else torch.cuda.Stream()
        self.name = "cpu" if self.stream is None else self.stream.device

    def on_stream(self) -> Any:
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)

    @contextmanager
    def allocating(self, what: str, size: int, remedy: str) -> Iterator[None]:
        try:
            with DEVICE_LOCK, self.on_stream():
                yield
        except torch.OutOfMemoryError:
            free, total = torch.cuda.mem_get_info(self.name)
            raise DataError(
                f"{what} needs {size / 1e6:,.0f} MB on the GPU, which has {free / 1e6:,.0f} MB free of "
                f"{total / 1e6:,.0f} MB. {remedy}, run fewer fits at once (n_jobs), or train on the CPU."
            ) from None

    def ones(
        self, shape: tuple[int, ...], dtype: Any, what: str, remedy: str = "Use a smaller network or batch"
    ) -> Tensor:
        dtype = np.dtype(dtype)
        with self.allocating(what, math.prod(shape) * dtype.itemsize, remedy):
            return torch.ones(shape, dtype=getattr(torch, dtype.name), device=self.name)

    def copy_of(self, array: Inputs, dtype: Any, what: str) -> Tensor:
        """A sparse matrix becomes dense."""
        shape = " x ".join(f"{n:,}" for n in array.shape) + ", made dense" * is_sparse(array)
        tensor = self.ones(array.shape, dtype, f"{what} ({shape})", "Use fewer rows or columns")
        rows = max(1, UPLOAD_NUMBERS // math.prod(array.shape[1:]))
        for first in range(0, array.shape[0], rows):
            block = array[first : first + rows]
            self.write(tensor[first:], np.asarray(block.toarray() if is_sparse(block) else block, dtype))
        return tensor

    def write(self, tensor: Tensor, array: Array) -> None:
        """Fill the tensor's first rows. The array may be changed as soon as this returns."""
        # PyTorch takes no read-only array and no negative stride, even along an axis of length 1.
        usable = array.flags.c_contiguous and array.flags.writeable and min(array.strides) > 0
        with self.on_stream():
            tensor[: len(array)].copy_(torch.from_numpy(array if usable else array.copy()))

    def read(self, tensor: Tensor, into: Array | None = None) -> Array:
        """Wait for the stream's work, and return a copy."""
        if into is None:
            into = np.empty(tensor.shape, str(tensor.dtype).removeprefix("torch."))
        if self.stream is not None:
            self.stream.synchronize()  # a wait inside the copy might hold up other threads' copies
        with self.on_stream():
            torch.from_numpy(into).copy_(tensor)
        return into

    @contextmanager
    def using_cublas(self, what: str, size: int, remedy: str) -> Iterator[None]:
        """Give cuBLAS a fresh workspace, and take it back afterwards, as PyTorch's own compiler does.

        PyTorch keeps one for each thread and stream: gigabytes in all, for fits side by side. And graphs that
        were captured on one stream would share theirs, which it frees as soon as any of them goes.
        """
        forget = torch._C._cuda_clearCublasWorkspaces if self.stream is not None else lambda: None
        with self.allocating(what, size, remedy):
            forget()
            try:
                yield
            finally:
                forget()

    def capture(self, owner: object, work: Callable[[], None]) -> Any:
        """Record launches as a graph that lasts as long as the owner."""
        # Streams come from a pool, so other engines may share this one's, and their work would be recorded
        # too. Those of high priority are a pool of their own.
        with DEVICE_LOCK, torch.cuda.stream(torch.cuda.Stream(self.name, priority=-1)):
            _graphs[:] = [(owner_ref, graph) for owner_ref, graph in _graphs if owner_ref() is not None]
            _graphs.append((weakref.ref(owner), graph := torch.cuda.CUDAGraph()))
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
            return weakref.proxy(graph)
