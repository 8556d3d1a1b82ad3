"""What a checkpoint must know of a drop-in's fit."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from numpy.random import RandomState

from bpnn.engines.interface import AnyRows, Rows
from bpnn.support.arrays import digest
from bpnn.support.files import PathLike
from bpnn.training.checkpoints import CheckpointManager, Identity, checkpointing

WITHOUT_EFFECT = ("verbose", "callback", "n_jobs", "warm_start")


class Checkpointing(ExitStack):
    """Opens the checkpoint once the data has been read, and holds it to the end of the fit."""

    def __init__(self, path: PathLike, resume: bool) -> None:
        super().__init__()
        self.path, self.folder, self.resume = path, Path(path).resolve(), resume

    def open(
        self, model: Any, rows: AnyRows | str, held: Rows | None, rng: RandomState, cold: bool
    ) -> CheckpointManager:
        """Also put `rng` where the first run's was, since it may have no seed. `rows` may be a digest."""
        settings = {name: value for name, value in model.get_params().items() if name not in WITHOUT_EFFECT}
        settings["the estimator"] = type(model).__name__
        if isinstance(model.random_state, RandomState):
            settings["random_state"] = f"a RandomState on {rng.get_state(legacy=False)['bit_generator']}"
        data = {
            name + suffix: digest(array)
            for suffix, part in (("", rows if isinstance(rows, Rows) else None), ("_val", held))
            for name, array in zip(("X", "y", "sample_weight"), part or (), strict=False)
        }
        if isinstance(rows, str):
            data["X or y"] = rows
        if not cold:
            data["the starting weights"] = digest(model._link.perceptron.parameters)
        identity = Identity(data, settings, model.n_jobs)
        drawn = {"generator": rng.get_state(legacy=False)}
        checkpoint = self.enter_context(checkpointing(self.path, self.resume, identity, drawn))
        rng.set_state(checkpoint.drawn["generator"])
        return checkpoint.manager()
