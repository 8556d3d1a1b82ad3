"""`Network`: the textbook's multilayer perceptron, with nothing done behind the user's back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, DTypeLike

from bpnn.distributed import lazy_on_dask
from bpnn.engines import DEVICES, ENGINES
from bpnn.engines.interface import AnyRows, Rows
from bpnn.engines.perceptron import Perceptron, copy_into
from bpnn.errors import DataError, SettingError, check_choice
from bpnn.network import settings
from bpnn.network.parameters import LayerList, as_list, from_thetas, own_arrays, store_thetas, theta_list
from bpnn.network.samples import as_rows, outputs_for
from bpnn.network.trace import Trace, distance_from_differences, trace_step
from bpnn.nn.initializers import INITIALIZERS, initialize
from bpnn.nn.losses import Loss
from bpnn.solvers.monitor import History
from bpnn.solvers.objective import Cost, Objective
from bpnn.support.arrays import Array, all_finite, check_finite, digest, is_dask
from bpnn.support.files import PathLike
from bpnn.training.builder import FitBuilder
from bpnn.training.checkpoints import CheckpointManager, Identity, check_resume, checkpointing, other_job
from bpnn.training.loop import check_not_diverged
from bpnn.training.validation import check_count, check_n_jobs, check_number, check_seed


class Network:
    """A feed-forward network trained by back-propagation. Rows are samples in every call.

    sizes: the units of each layer, from the input to the output, such as [2, 4, 1].
    hidden: sigmoid, tanh, relu, leaky_relu, silu or identity; one name, or one a hidden layer.
    output: one of those, softmax or exp. By default sigmoid, or identity if loss="squared".
    loss: squared or cross_entropy. By default cross_entropy for sigmoid and softmax, else squared.
    l2: λ. The cost gains λ/(2N) times the sum of squared weights; biases are not penalised.
    init: uniform01, small_normal, glorot, he or nguyen_widrow; or a pair of lists, (weights, biases).
    seed: for the start, shuffling and restarts. None gives different ones each time.
    dtype: float64 or float32.
    engine: "cpu" runs native vector code, "numpy" the readable reference.
    n_jobs: the most threads to use.
    device: "cuda" trains on an NVIDIA GPU. Everything else runs on the CPU.
    """

    _unfinished_checkpoint: Path | None = None  # of the last training, unless that ran to its end

    def __init__(
        self,
        sizes: Sequence[int],
        hidden: str | Sequence[str] = "tanh",
        output: str | None = None,
        loss: str | None = None,
        l2: float = 0.0,
        init: str | Sequence[Any] = "glorot",
        seed: int | None = 0,
        *,
        dtype: DTypeLike = np.float64,
        engine: str = "cpu",
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        output, self._loss = settings.output_and_loss(output, loss)
        architecture = settings.architecture(sizes, hidden, output)
        self.l2, self._seed = l2, check_seed("seed", seed)
        self._rng = RandomState(self._seed)
        dtype = settings.float_type(dtype)
        n_jobs = check_n_jobs(n_jobs)
        check_choice("engine", engine, ENGINES)
        check_choice("device", device, DEVICES)
        self._device = device
        architecture.check_room_to_train(dtype)
        if isinstance(init, str):
            check_choice("init", init, INITIALIZERS)
            self._init, parameters = init, initialize(init, architecture, self._rng, dtype)
        else:
            self._init, parameters = "glorot", own_arrays(init, architecture, dtype)
        self._perceptron = Perceptron(architecture, parameters, engine, n_jobs)

    @classmethod
    def from_thetas(
        cls,
        thetas: Sequence[ArrayLike],
        hidden: str | Sequence[str] = "sigmoid",
        output: str = "sigmoid",
        **options: Any,
    ) -> Self:
        """Make a network from Θ matrices, (units out, 1 + units in), with the biases in column 0.

        The options are the constructor's, but every layer is sigmoid by default, as in that notation.
        """
        weights, biases = from_thetas(thetas)
        return cls([len(weights[0]), *map(len, biases)], hidden, output, init=(weights, biases), **options)

    def __repr__(self) -> str:
        hidden = self.hidden[0] if len(set(self.hidden)) == 1 else list(self.hidden)
        return (
            f"Network({list(self.sizes)}, hidden={hidden!r}, output={self.output!r}, loss={self.loss!r}, "
            f"l2={self.l2!r})"
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._perceptron.architecture.sizes

    @property
    def hidden(self) -> tuple[str, ...]:
        """The activation of each hidden layer."""
        return self._perceptron.architecture.activations[:-1]

    @property
    def output(self) -> str:
        return self._perceptron.architecture.activations[-1]

    @property
    def loss(self) -> str:
        return self._loss

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._perceptron.parameters.dtype

    @property
    def l2(self) -> float:
        return self._l2

    @l2.setter
    def l2(self, l2: float) -> None:
        self._l2 = check_number("l2", l2)

    @property
    def weights(self) -> list[Array]:
        """W of each layer, (units in, units out). These are the network's own arrays: copy to keep one."""
        return LayerList(self._perceptron.weights, partial(setattr, self, "weights"))

    @weights.setter
    def weights(self, weights: Sequence[ArrayLike]) -> None:
        copy_into(self._perceptron.weights, as_list("weights", weights), "weights")

    @property
    def biases(self) -> list[Array]:
        """b of each layer, (units out,). These are the network's own arrays: copy to keep one."""
        return LayerList(self._perceptron.biases, partial(setattr, self, "biases"))

    @biases.setter
    def biases(self, biases: Sequence[ArrayLike]) -> None:
        copy_into(self._perceptron.biases, as_list("biases", biases), "biases")

    @property
    def thetas(self) -> list[Array]:
        """Θ = [b | Wᵀ] of each layer as it is now. An edit is written through to the network."""
        return theta_list(self._perceptron)

    @thetas.setter
    def thetas(self, thetas: Sequence[ArrayLike]) -> None:
        store_thetas(self._perceptron, thetas)

    @lazy_on_dask
    def forward(self, X: ArrayLike) -> Array:
        """Return the output activations, (rows, outputs)."""
        return outputs_for(self._perceptron, X)

    @lazy_on_dask
    def predict(self, X: ArrayLike) -> Array:
        """Under cross-entropy return classes, (rows,): 0 or 1 for one unit, else the largest unit's index.

        Under the squared cost return what `forward` does.
        """
        outputs = self.forward(X)
        if self._loss == "squared":
            return outputs
        if not all_finite(outputs):  # NaN would pass for class 0
            self._check_finite()
        return (outputs[:, 0] > 0.5).astype(np.intp) if outputs.shape[1] == 1 else outputs.argmax(axis=1)

    def cost(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Return J, penalty included. Y is (rows, outputs); a 1-D Y is one output, or class indices."""
        return self._objective(self._any_rows(X, Y)[0]).value(self._perceptron.parameters)

    def gradients(self, X: ArrayLike, Y: ArrayLike) -> tuple[list[Array], list[Array]]:
        """Return ∂J/∂W and ∂J/∂b, shaped like `weights` and `biases`."""
        _, gradient = self._objective(self._any_rows(X, Y)[0]).value_and_gradient(self._perceptron.parameters)
        return self._perceptron.architecture.split(gradient)

    def check_gradients(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Return ‖g − d‖ / (‖g‖ + ‖d‖) for the gradient g and central differences d, both in float64.

        Expect less than 1e-7. Of an array with more than 500 entries, 500 are compared.
        """
        objective = self._objective(self._rows(X, Y, dtype=np.float64))
        return distance_from_differences(objective, self._perceptron.parameters.astype(np.float64))

    def trace(self, x: ArrayLike, y: ArrayLike, learning_rate: float = settings.RATES["sgd"]) -> Trace:
        """Work through one step of online back-propagation on one sample, and leave the network as it is.

        Print the result to read it; its attributes hold the same numbers as arrays.
        """
        rows = self._rows(x, y, ("x", "y"))
        if len(rows.Y) != 1:
            raise DataError(f"trace follows one sample, but x has {len(rows.Y)} rows. Pass X[0] and Y[0].")
        rate = check_number("learning_rate", learning_rate)
        return trace_step(self._perceptron, self._cost, rows, rate)

    def train(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        solver: str = "sgd",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        epochs: int = 1000,
        goal: float | None = None,
        shuffle: bool = False,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        max_time: float | None = None,
        X_val: ArrayLike | None = None,
        Y_val: ArrayLike | None = None,
        patience: int | None = None,
        callback: Callable[[History], object] | None = None,
        restarts: int = 1,
        precision: str | None = None,
        device: str | None = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> History:
        """Train from the present weights, and return the cost of each epoch and why training stopped.

        X, Y: as for `cost`. A Dask array or DataFrame trains where its rows are.
        solver: sgd, adam, lbfgs, lm, br, scg or rprop. The last five take all rows at once and find
            their own steps, so they refuse learning_rate, batch_size and shuffle.
        learning_rate: by default 0.1 for sgd and 0.01 for adam.
        batch_size: None is all rows, 1 is online.
        epochs, goal, max_time: stop after this many epochs, when J over all rows is down to the goal at
            the end of an epoch, or after this many seconds.
        shuffle: take the rows in a new order each epoch.
        momentum, nesterov: for sgd.
        X_val, Y_val: rows whose cost, without the penalty, is watched. The best epoch's weights are kept.
        patience: stop after this many epochs in a row without a new best validation cost: by default 20
            for sgd and adam, no limit for br, else 6. Without validation rows it watches the training
            cost, if given.
        callback: called with the history after each epoch; return True to stop.
        restarts: train from this many starts, the present weights and new draws of `init` (glorot, if
            it held arrays), and keep the best by validation cost, else by training cost or br's evidence.
        precision: "bf16" speeds up a wide float32 network under sgd or adam, on CPUs that have it.
        device: "cpu" or "cuda", in place of the network's own.
        checkpoint, resume: keep the state of training in this folder; go on from any that is there.
        """
        new_solver = settings.solver_maker(
            solver, learning_rate, batch_size, shuffle, momentum, nesterov, precision, self._l2
        )
        limits = settings.limits(solver, epochs, goal, max_time, patience, X_val is not None)
        check_choice("device", device := self._device if device is None else device, DEVICES)
        n_starts = check_count("restarts", restarts)
        if precision and self.dtype != np.float32:
            raise SettingError(
                'precision="bf16" keeps float32 weights. Make the network with dtype="float32".'
            )
        if callback is not None and not callable(callback):
            raise SettingError(f"callback must be a function of the history; got {callback!r}.")
        if (X_val is None) != (Y_val is None):
            raise SettingError("Validation needs both X_val and Y_val.")
        rows, digests = self._any_rows(X, Y)
        validation = None if X_val is None else self._rows(X_val, Y_val, ("X_val", "Y_val"))
        self._check_finite()
        own = self._perceptron

        def identify() -> Identity:
            asked = {"solver": solver, "learning_rate": learning_rate, "batch_size": batch_size}
            asked |= {"shuffle": shuffle, "momentum": momentum, "nesterov": nesterov, "restarts": restarts}
            asked |= {"precision": precision, "device": device, "epochs": epochs, "goal": goal}
            asked |= {"max_time": max_time, "patience": patience}
            data = {"X_val": digest(validation.X), "Y_val": digest(validation.Y)} if validation else {}
            return Identity(digests() | data, self._settings | asked, own.n_jobs)

        def draw(_: int) -> Array:
            return initialize(self._init, own.architecture, self._rng, self.dtype)

        with self._checkpointing(checkpoint, resume, identify) as checkpoints:
            builder = FitBuilder(self._cost, rows, limits, validation, None, device, checkpoints, callback)
            fit = builder.train(own, lambda _: new_solver(self._rng), n_starts, draw)
            check_not_diverged(fit.monitor.history, getattr(fit.solver, "learning_rate", None))
        return fit.monitor.history

    @contextmanager
    def _checkpointing(
        self, path: PathLike | None, resume: bool, identify: Callable[[], Identity]
    ) -> Iterator[CheckpointManager | None]:
        """Go back to the weights and the generator that the checkpoint's first run began with."""
        check_resume(path, resume)
        if path is None:
            self._unfinished_checkpoint = None
            yield None
            return
        parameters = self._perceptron.parameters
        drawn = {"start": parameters, "generator": self._rng.get_state(legacy=False)}
        with checkpointing(path, resume, identify(), drawn) as checkpoint:
            may_differ = self._seed is None or self._unfinished_checkpoint == checkpoint.folder
            if not (may_differ or np.array_equal(parameters, checkpoint.drawn["start"])):
                raise other_job(path, ["the starting weights changed"])
            parameters[:] = checkpoint.drawn["start"]
            self._rng.set_state(checkpoint.drawn["generator"])
            self._unfinished_checkpoint = checkpoint.folder
            yield checkpoint.manager()
            self._unfinished_checkpoint = None

    @property
    def _settings(self) -> dict[str, Any]:
        names = ("sizes", "hidden", "output", "loss", "l2", "dtype")
        own = {"init": self._init, "seed": self._seed, "engine": self._perceptron.engine_name}
        return {name: getattr(self, name) for name in names} | own

    def save(self, path: PathLike) -> None:
        """Write a file that `bpnn.load` opens. It does not keep `engine`, `n_jobs` and `device`."""
        from bpnn.storage.model_file import store_perceptron, write_model

        self._check_finite()
        layers, arrays = store_perceptron(self._perceptron)
        description = {
            "layers": layers,
            "loss": self._loss,
            "l2": self._l2,
            "init": self._init,
            "seed": self._seed,
        }
        write_model(path, "network", description, arrays)

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, Array]) -> Self:
        from bpnn.storage.model_file import restore_perceptron

        stored = restore_perceptron(description["layers"], arrays)
        sizes, (*hidden, output) = stored.architecture.sizes, stored.architecture.activations
        loss, l2, init, seed = (description[key] for key in ("loss", "l2", "init", "seed"))
        # Drawing the start again keeps restarts from repeating it.
        network = cls(sizes, hidden, output, loss, l2, init, seed, dtype=stored.parameters.dtype)
        network._perceptron = stored
        return network

    def _check_finite(self) -> None:
        """An edit in place passes no check, so look before anything lasting is done."""
        if not all_finite(self._perceptron.parameters):
            for name in ("weights", "biases"):
                for layer, array in enumerate(getattr(self, name)):
                    check_finite(f"{name}[{layer}]", array)

    @property
    def _cost(self) -> Cost:
        return Cost(Loss(self._loss), self._l2)

    def _rows(
        self, X: ArrayLike, Y: Any, names: tuple[str, str] = ("X", "Y"), dtype: DTypeLike | None = None
    ) -> Rows:
        return as_rows(X, Y, self._perceptron.architecture, self._loss, np.dtype(dtype or self.dtype), names)

    def _any_rows(self, X: Any, Y: Any) -> tuple[AnyRows, Callable[[], dict[str, str]]]:
        """Dask's rows stay where they are. The function gives their digests, for a checkpoint."""
        if not is_dask(X):
            rows = self._rows(X, Y)
            return rows, lambda: {"X": digest(rows.X), "Y": digest(rows.Y)}
        from bpnn.distributed.numeric import NumericTable

        form = self._perceptron.architecture, self._loss, self.dtype, ("X", "Y")
        encoded = NumericTable(X, Y).rows(lambda part: as_rows(part.X, part.y, *form))
        return encoded.rows, lambda: {"X or Y": encoded.digest}

    def _objective(self, rows: AnyRows) -> Objective:
        return Objective(self._perceptron.engine, self._perceptron.architecture, self._cost, rows)
