"""The three textbook procedures, each on a small problem. A demo yields the lines it has to print."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bpnn.network import Network
from bpnn.solvers.monitor import STOP_REASONS
from bpnn.support.arrays import Array
from bpnn.support.files import replacing

PLANAR_RATES = (0.005, 1.2)
COLOURS = ("#d55e00", "#0072b2")  # told apart under the common kinds of colour blindness


def flower() -> tuple[Array, Array]:
    """Return the 400 two-class points of deeplearning.ai's planar exercise: a noisy rose, r = 4 sin 4θ."""
    labels = np.repeat([0, 1], 200)
    noise = 0.2 * np.random.RandomState(1).standard_normal((2, 2, 200))  # (class, angle or radius, point)
    angle = np.linspace([0, 3.12], [3.12, 6.24], 200, axis=1) + noise[:, 0]
    radius = 4 * np.sin(4 * angle) + noise[:, 1]
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=-1).reshape(-1, 2), labels


def planar(picture: Path) -> Iterator[str]:
    """Vectorised batch back-propagation, at a rate that is too low and at one that works."""
    X, y = flower()
    yield "Batch back-propagation on 400 points in a flower: 2-4-1, tanh then sigmoid, cross-entropy."
    panels = {}
    for rate in PLANAR_RATES:
        net = Network([2, 4, 1], "tanh", "sigmoid", "cross_entropy", init="small_normal", seed=2)
        history = net.train(X, y, learning_rate=rate, epochs=10_000)
        yield f"\nLearning rate {rate}"
        for step in range(0, history.epochs, 1000):
            yield f"  cost before step {step:4}: {history.loss[step]:.6f}"
        accuracy = np.mean(net.predict(X) == y)
        yield f"  accuracy: {accuracy:.2%}"
        panels[f"Learning rate {rate}: accuracy {accuracy:.2%}"] = net
    _draw_boundaries(panels, X, y, picture)
    yield f"\nThe decision boundaries are in {picture}."


def _draw_boundaries(panels: dict[str, Network], X: Array, y: Array, picture: Path) -> None:
    from matplotlib.figure import Figure

    ticks = np.linspace(-4.8, 4.8, 400)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    for number, (title, net) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number, title=title, xlabel="$x_1$", ylabel="$x_2$")
        output = net.forward(grid.reshape(-1, 2)).reshape(grid.shape[:2])
        axes.contourf(ticks, ticks, output, levels=[0, 0.5, 1], colors=COLOURS, alpha=0.18)
        axes.contour(ticks, ticks, output, levels=[0.5], colors="0.25", linewidths=1)
        for label, (colour, marker) in enumerate(zip(COLOURS, "o^", strict=True)):
            x1, x2 = X[y == label].T
            axes.scatter(x1, x2, s=16, color=colour, marker=marker, label=f"class {label}")
        axes.set_aspect("equal")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    with replacing(picture) as temporary:
        figure.savefig(temporary, dpi=120)


def xor() -> Iterator[str]:
    """Online back-propagation down to a goal."""
    X, Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    rate, goal = 0.5, 0.001
    yield f"Online back-propagation on XOR: 2-4-1, sigmoid, squared cost, rate {rate}, goal J = {goal}.\n"
    net = Network([2, 4, 1], "sigmoid", "sigmoid", "squared", init="uniform01")
    history = net.train(X, Y, learning_rate=rate, batch_size=1, epochs=100_000, goal=goal)
    for epoch in range(0, history.epochs, 500):
        yield f"  mean cost in epoch {epoch + 1:4}: {history.loss[epoch]:.6f}"
    reason = STOP_REASONS[history.stop_reason]
    yield f"\nStopped after {history.epochs} epochs: {reason}. J = {net.cost(X, Y):.7f}\n"
    yield "  x1  x2  target  output"
    for (x1, x2), target, (output,) in zip(X, Y, net.forward(X), strict=True):
        yield f"  {x1:2}  {x2:2}  {target:6}  {output:6.4f}"


def digits() -> Iterator[str]:
    """Regularised K-class back-propagation, with no penalty, a good one and too much."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    X, held_out = pixels / 16, np.random.RandomState(0).permutation(len(labels)) < len(labels) // 4
    training, test = (X[~held_out], labels[~held_out]), (X[held_out], labels[held_out])
    yield "Regularised back-propagation on 8 x 8 handwritten digits: 64-25-10, sigmoid, cross-entropy."
    yield f"{len(training[1])} images train it, by conjugate gradients, and {len(test[1])} test it.\n"
    yield "    l2      cost  training accuracy  test accuracy"
    for l2 in (0, 0.3, 1, 30):
        net = Network([64, 25, 10], "sigmoid", "sigmoid", "cross_entropy", l2=l2)
        net.train(*training, solver="scg", epochs=150)
        trained, tested = (np.mean(net.predict(images) == answers) for images, answers in (training, test))
        yield f"  {l2:4g}  {net.cost(*training):8.6f}  {trained:17.2%}  {tested:13.2%}"
