"""Training one plain network: keep the epoch that does best on held-out rows, then let those teach too."""

import math
from dataclasses import replace
from functools import partial

from numpy.random import RandomState

from bpnn.engines.interface import AnyRows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DivergenceError
from bpnn.nn.initializers import initialize
from bpnn.solvers import Fit
from bpnn.solvers.monitor import History, Monitor
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.best_so_far import Draft
from bpnn.tabular.full_dataset import Bulk
from bpnn.tabular.hyperparameters import Plan, plan_network
from bpnn.tabular.preprocessing.features import width_of
from bpnn.tabular.problem import Problem, Solution, Trained
from bpnn.tabular.runs import Budget, best_epoch, prepare, record_of
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import RegressionTarget
from bpnn.training.loop import snapshot, train
from bpnn.training.restarts import rank_by, restarts

LAST_PASS_EPOCHS, LAST_PASS_RATE = 0.3, 0.5  # shares of the best epoch's number, and of the rate
ABSURD_COST = 100  # an output; targets are scaled, so a constant guess costs under 1


def fit_plain(
    problem: Problem,
    settings: Settings,
    rng: RandomState,
    budget: Budget,
    draft: Draft[Solution],
    bulk: Bulk | None = None,
) -> Solution:
    given = problem.given_split
    plan = plan_network(
        settings, problem.n_rows, width_of(problem.features), problem.n_outputs, problem.output
    )
    teaching = partial(Problem.rows, features=problem.features, dtype=plan.dtype)
    kept, held = given or problem.holding_out(plan.validation_fraction, rng)
    rows = teaching(problem.take(held) if bulk else problem)  # levels of text can make even a sample huge
    held_rows = rows if bulk else rows.take(held)
    validation = held_rows if len(held) else None
    training = bulk.rows(problem, plan, teaching, held) if bulk else rows.take(kept) if validation else rows
    passes_again = validation is not None and not given
    first = budget.part(1 / (1 + LAST_PASS_EPOCHS)) if passes_again else budget
    seconds, begun = first.seconds(), list[Monitor]()

    def start(_: int) -> Fit:
        parameters = initialize(plan.start, plan.architecture, rng, plan.dtype)
        own = first if settings.restarts == 1 else replace(first, n_jobs=1)
        fit = prepare(plan, parameters, training, validation, rng, own)
        fit.monitor.limits = replace(fit.monitor.limits, max_time=seconds)  # `restarts` shares out the whole
        beaten = sorted((each for each in begun if not each.running), key=lambda each: rank_by(each.history))[
            1:
        ]
        begun[:] = [*(each for each in begun if each not in beaten), fit.monitor]
        return fit

    def solution_of(parameters: Array, history: History) -> Solution:
        network, record = (
            Perceptron(plan.architecture, parameters),
            _record(problem, plan, history, settings, held),
        )
        member = Trained(network, problem.features, [1.0] * len(problem.targets), record)
        return Solution([member], held, network.forward(held_rows.X))

    def so_far() -> Solution | None:
        taken = [*filter(None, map(snapshot, begun[:]))]
        return solution_of(*min(taken, key=lambda each: rank_by(each.history))) if taken else None

    draft.maker = so_far
    if settings.restarts == 1:
        train(*(fit := start(0)))
    else:
        fit = restarts(start, settings.restarts, budget.engine.fits_at_once)
    _check_not_diverged(plan, fit)
    solution = solution_of(fit.monitor.parameters, history := fit.monitor.history)
    if passes_again:
        del fit
        training = rows  # lets go of a large table's encoded copy before the next is made
        rate = plan.learning_rate and plan.learning_rate * LAST_PASS_RATE
        epochs = math.ceil(LAST_PASS_EPOCHS * best_epoch(history))
        last = plan._replace(epochs=epochs, learning_rate=rate, resumes=True)
        every = bulk.rows(problem, last, teaching, held[:0]) if bulk else rows
        network = _last_pass(last, solution.members[0].network, every, rng, replace(budget, progress=None))
        solution.members[0] = solution.members[0]._replace(network=network)
    return solution


def _record(problem: Problem, plan: Plan, history: History, settings: Settings, held: Array) -> Description:
    record = record_of(plan, history, len(held) if history.validation else 0, settings.restarts)
    if (noise := record["details"].pop("noise", None)) is not None:  # br's, in the network's units
        record["noise"] = {
            t.name: noise * t.scale for t in problem.targets if isinstance(t, RegressionTarget)
        }
    return record


def _last_pass(
    plan: Plan, network: Perceptron, rows: AnyRows, rng: RandomState, budget: Budget
) -> Perceptron:
    """A pass that leaves the cost on all rows higher is discarded."""
    again = Perceptron(plan.architecture, network.parameters)
    train(*(fit := prepare(plan, again.parameters, rows, None, rng, budget)))
    return min(network, again, key=lambda each: fit.objective.value(each.parameters))


def _check_not_diverged(plan: Plan, fit: Fit) -> None:
    """Adam's steps are bounded, so with too high a rate its cost explodes yet stays finite."""
    history, absurd = fit.monitor.history, ABSURD_COST * plan.architecture.sizes[-1]
    if history.stop_reason != "diverged" and (
        history.loss[-1] < absurd or fit.objective.without_penalty().value(fit.monitor.parameters) < absurd
    ):
        return
    epoch = next((n for n, loss in enumerate(history.loss, 1) if not loss < absurd), history.epochs)
    rate = plan.learning_rate
    raise DivergenceError(
        f"Training diverged in epoch {epoch}{f' with learning rate {rate:g}' if rate else ''}: the cost grew "
        f"without bound. {'Lower the learning rate' if rate else 'Choose another solver'}."
    )
