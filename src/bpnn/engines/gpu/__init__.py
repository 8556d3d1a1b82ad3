"""The GPU engine: Triton kernels on PyTorch's device memory. Neither is imported until an engine is made."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bpnn.engines.interface import Rows, Task
from bpnn.errors import SettingError
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array, Inputs
from bpnn.support.caching import cached_property

if TYPE_CHECKING:
    from bpnn.engines.gpu.device import Device

MOST_FITS = 8  # CUDA's number of hardware queues, unless told otherwise
OLDEST_GPU = (8, 0)  # the compute capability that Triton needs


class GpuEngine:
    def __init__(self, n_jobs: int | None = None) -> None:
        _check_for_gpu()
        self.n_jobs = n_jobs

    @property
    def fits_at_once(self) -> int:
        return min(self.n_jobs, MOST_FITS) if self.n_jobs and self.n_jobs > 0 else MOST_FITS

    @cached_property
    def device(self) -> "Device":
        """The engine's tasks share a stream, so each reuses the memory that those before it released."""
        from bpnn.engines.gpu.device import Device

        return Device()

    def task(self, architecture: Architecture, loss: Loss, rows: Rows) -> Task:
        from bpnn.engines.gpu.task import GpuTask

        return GpuTask(self.device, architecture, loss, rows)

    def predictor(self, architecture: Architecture, parameters: Array) -> Callable[[Inputs], Array]:
        """Predictions are made on the CPU, so that a trained model needs no GPU."""
        from bpnn.engines.cpu import CpuEngine

        return CpuEngine(self.n_jobs).predictor(architecture, parameters)


def _check_for_gpu() -> None:
    if not (find_spec("triton") and find_spec("torch")):
        raise SettingError(
            'Training on a GPU needs the triton and torch packages. Install them: pip install "bpnn[gpu]"'
        )
    if os.environ.get("TRITON_INTERPRET") == "1":
        return
    import torch

    if not (torch.version.cuda and torch.cuda.is_available()):
        cause = "Check NVIDIA's driver" if torch.version.cuda else "Install a PyTorch that is built for CUDA"
        raise SettingError(f"No GPU was found. {cause}, or train with the device 'cpu'.")
    if torch.cuda.get_device_capability() < OLDEST_GPU:
        raise SettingError(
            f"The {torch.cuda.get_device_name()} is too old: bpnn needs a GPU of compute capability "
            f"{OLDEST_GPU[0]}.{OLDEST_GPU[1]} or later. Train with the device 'cpu'."
        )
