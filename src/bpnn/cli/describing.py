"""A model in words."""

from collections.abc import Mapping
from typing import Any

from bpnn.cli.printing import print_figures, print_rows, say
from bpnn.reporting.figures import basis
from bpnn.reporting.networks import kinds_in
from bpnn.solvers.monitor import STOP_REASONS
from bpnn.support.wording import counted, left_out_in_words, listed
from bpnn.tabular.model import TableModel


def print_networks(model: TableModel) -> None:
    """Say what goes in, what was left out, and how each network was trained."""
    for holds in ("number", "text", "date"):
        if names := [repr(column.name) for column in model.columns if column.kind == holds]:
            say(f"{holds.capitalize()} inputs: {listed(names, most=30)}")
    print_left_out(model.record.get("left_out", {}))
    for target in (target for target in model.quantities if target.criterion != "squared_error"):
        say(f"Loss for {target.name!r}: {target.loss_in_words}")
    kinds = kinds_in(model)
    for targets in dict.fromkeys(tuple(kind.targets) for kind in kinds):
        own = [kind for kind in kinds if tuple(kind.targets) == targets]
        of = f" for {listed([repr(name) for name in targets])}" if len(targets) < len(model.targets) else ""
        if own[0].role:
            say(f"A blend of {counted(sum(kind.count for kind in own), 'network')}{of}:")
            lines = [[k.role, k.share_in_words, k.count, k.shape, k.activations, k.solver] for k in own]
            print_rows(["kind", "share", "networks", "layers", "activations", "solver"], lines)
            continue
        say(f"Network{of}: {own[0].shape}, {own[0].activations}")
        if own[0].solver:
            _print_training(own[0].records[0])


def print_left_out(left_out: Mapping[str, str]) -> None:
    for line in left_out_in_words(left_out):
        say(f"Left out {line}")


def print_record(record: Mapping[str, Any]) -> None:
    """Show the figures that `train` or `search` stored, and say which rows they are from."""
    held_out = record.get("test") or record.get("validation")
    if "split" not in record or not (figures := held_out or record["train"]):
        return
    title, explanation, _ = basis(record["split"], figures["rows"])
    say()
    say(f"{title}. {explanation}")
    print_figures(figures, record["baselines"], held_out and record["train"], record.get("with_wild_cells"))


def _print_training(network: Mapping[str, Any]) -> None:
    starts = f", best of {network['restarts']} starts" if network["restarts"] > 1 else ""
    reason = STOP_REASONS.get(network["stop_reason"], network["stop_reason"])
    epochs = counted(network["epochs"], "epoch")
    say(f"Solver: {network['solver']}{starts}; stopped after {epochs}, as {reason}")
    if n_rows := network["validation_rows"]:
        say(f"  Kept epoch {network['best_epoch']:,}, the best on {counted(n_rows, 'validation row')}")
    if (effective := network["details"].get("effective_parameters")) is not None:
        say(f"  Effective parameters: {effective:.1f}")
    for name, noise in network.get("noise", {}).items():
        say(f"  Noise in {name!r}: a standard deviation of {noise:.3g}")
