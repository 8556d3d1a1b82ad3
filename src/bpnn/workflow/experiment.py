"""What `train` and `search` share: read a table, split it, fit, score and save."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bpnn.engines.threads import thread_limit
from bpnn.errors import SettingError, check_choice
from bpnn.estimators import BY_TASK
from bpnn.inspection.baselines import Assessment, baseline_metrics
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.streaming.local import LocalTable
from bpnn.streaming.table import WILD
from bpnn.support.files import check_outputs
from bpnn.tables import file_in_words
from bpnn.tabular.additive import some_rows
from bpnn.tabular.dataset import without_wild_rows
from bpnn.tabular.fitting import fit_fold, fit_table_model
from bpnn.tabular.metrics import measure
from bpnn.tabular.model import TableModel
from bpnn.tabular.network_fit import Interrupted
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.resuming import with_checkpoint
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import TASKS
from bpnn.training.checkpoints import check_resume
from bpnn.training.executor import run_jobs
from bpnn.workflow.options import Request
from bpnn.workflow.reading import TrainingTable
from bpnn.workflow.result import Notes, Result, as_json, model_summary
from bpnn.workflow.splits import choose_split, with_checked_testing

MOST_ROWS_FOR_TRAINING_FIGURES = 100_000


def run_train(request: Request, arguments: Mapping[str, Any]) -> Result:
    own = {field.name: arguments[field.name] for field in fields(Settings) if field.name in arguments}
    own |= {"hidden": _layer_sizes(own["hidden"]), "checkpoint": None}
    experiment = Experiment(request, Settings(**own))
    try:
        with experiment.checkpointing() as settings:
            fold_models = experiment.fit(settings)
        return experiment.finish(fold_models)
    except KeyboardInterrupt as interrupt:
        if path := experiment.rescue(Interrupted.result_of(interrupt)):
            raise Interrupted(path) from None
        raise KeyboardInterrupt from None


def _layer_sizes(hidden: Any) -> list[int] | None:
    if not isinstance(hidden, str):
        return None if hidden is None else np.ravel(hidden).tolist()
    try:
        return [int(size) for size in re.split(r"[\s,，x×]+", hidden.strip(" ()[],"))]
    except ValueError:
        raise SettingError(f"--hidden takes whole numbers, such as 10 or 32,32; got {hidden!r}.") from None


class Experiment:
    """Whatever can be refused is refused here, before any training."""

    def __init__(self, request: Request, settings: Settings) -> None:
        if settings.loss != "auto" and request.task is None:
            request = request._replace(task="regression")
        self.request = request = with_checked_testing(request)
        self.files = [each for each in (request.data, request.test_file) if isinstance(each, Path)]
        if request.task is not None:
            check_choice("--task", request.task, TASKS)
        if request.scratch and not request.scratch.is_dir():
            raise SettingError(f"--scratch {request.scratch} is not a folder. Name one that exists.")
        check_resume(folder := request.checkpoint, request.resume)
        check_outputs(outputs := [request.out, request.report, request.plot], self.files)
        if folder and folder.resolve() in [output.resolve() for output in outputs if output]:
            raise SettingError(f"{folder} is named for the checkpoint and an output. Give each its own name.")
        with self.on_cluster():  # a wrong address must not cost the reading of a huge file
            pass
        self.settings, self.notes = settings, Notes(request.verbose)
        self.table = TrainingTable(request, self.notes)
        self.split = choose_split(self.table, settings.seed)
        self.model: TableModel | None = None  # the one to save
        self.is_saved, self.started = False, time.perf_counter()

    def on_cluster(self) -> AbstractContextManager[None]:
        """Spread whole fits over the scheduler's workers, if one was named."""
        if not self.request.scheduler:
            return nullcontext()
        from bpnn.distributed.worker_pool import backend

        return backend(self.request.scheduler)

    def _blocks(self) -> AbstractContextManager[Any]:
        """Spread the training rows over those workers."""
        dataset = self.split.train
        if not self.request.scheduler:
            return nullcontext(dataset.blocks)
        from bpnn.distributed.table import spread

        local = dataset.blocks if isinstance(dataset.blocks, LocalTable) else LocalTable.over(dataset.frame)
        return spread(self.request.scheduler, local)

    def checkpointing(self) -> AbstractContextManager[Settings]:
        """Give the settings to fit with. What has no bearing on training, such as a test file, may change."""
        request, train = self.request, self.split.train
        if request.checkpoint is None:
            return nullcontext(self.settings)
        choices = {
            "the targets": train.tasks,
            "--split": "ordered" if train.rule.ordered else "random",
            "--test-fraction": request.test_fraction,
            "--folds": len(self.split.folds),
            "streaming": bool(train.blocks),
            "training on a cluster": bool(request.scheduler),
        }
        return with_checkpoint(train, self.settings, request.checkpoint, request.resume, choices)

    def fit(self, settings: Settings, *, with_folds: bool = True) -> list[TableModel]:
        """Fit `model`, and return the models of the split's folds."""
        dataset, folds = self.split.train, self.split.folds
        with ProgressLine(self.request.verbose) as progress:
            if not (with_folds and folds):
                with self._blocks() as blocks:
                    self.model = fit_table_model(replace(dataset, blocks=blocks), settings, progress)
                return []
            if settings.max_time:  # the limit is for all the models together
                rounds = math.ceil((1 + len(folds)) / thread_limit(None))
                settings = replace(settings, max_time=settings.max_time / rounds)

            def fit_all_rows() -> TableModel:  # the first job, which runs in this process
                self.model = fit_table_model(dataset, settings)
                return self.model

            jobs: list[Callable[[], TableModel]] = [fit_all_rows]
            for number, fold in enumerate(folds, 1):
                own = replace(settings, checkpoint=settings.checkpoint and settings.checkpoint.part(number))
                jobs.append(partial(fit_fold, dataset, fold.train_idx, own))
            if self.request.scheduler and settings.checkpoint:
                self.notes.add("The folds trained on this machine, where their checkpoint is.")
            with nullcontext() if settings.checkpoint else self.on_cluster():
                return run_jobs(jobs, progress.count, settings.device)[1:]

    def finish(self, fold_models: Sequence[TableModel], search: Mapping[str, Any] | None = None) -> Result:
        """Score, save and report."""
        seconds = time.perf_counter() - self.started
        request = self.request
        split = self.split
        model = self.model
        assert model
        used = {column.name for each in (model, *fold_models) for column in each.columns}
        inputs = [name for name in split.train.inputs if name in used]
        models = fold_models if split.folds else [model]
        scored = EvaluationSet.of(model.targets, inputs, models, [*map(without_wild_rows, split.scored())])
        baselines = baseline_metrics(scored, split.training)
        streamed = split.test if split.test and split.test.blocks else None
        figures = measure(model, streamed.without_wild_cells().frames()) if streamed else scored.metrics
        chose, file = bool(search and split.folds), request.test_file
        if file is not None:
            file = (
                file_in_words(Path(file.name), request.test_sheet) if isinstance(file, Path) else "test_file"
            )
        how = {
            "method": split.method,
            "folds": len(split.folds),
            "file": file,
            "chose": chose,
            "question": split.question,
        }
        trained_on = split.train.frame.iloc[some_rows(len(split.train.frame), MOST_ROWS_FOR_TRAINING_FIGURES)]
        record: dict[str, Any] = {
            "split": {key: value for key, value in how.items() if value},
            "train": measure(model, [without_wild_rows(trained_on)]),
            "test": None if split.method == "none" or chose else figures,
            "baselines": baselines,
            **({"validation": figures} if chose else {}),
            **({"search": search} if search else {}),
        }
        if WILD in (split.test or split.train).frame and split.method != "none":
            every = (
                measure(model, streamed.frames())
                if streamed
                else EvaluationSet.of(model.targets, inputs, models, split.scored()).metrics
            )
            record |= {"with_wild_cells": every} if every["rows"] > figures["rows"] else {}
        estimator, replaced = self._estimator(model, record), bool(request.out and request.out.is_file())
        if request.out:
            estimator.save(request.out)
            self.is_saved = True
        if split.method == "none":
            why = (
                "--test-fraction is 0"
                if request.test_fraction == 0
                else "the table is too small to hold rows out"
            )
            self.notes.add(f"Trained on all rows, since {why}.")

        def held_out() -> Iterator[EvaluationSet]:
            if streamed and row_labels:
                labels = row_labels()
                for frame in streamed.without_wild_cells().frames():
                    yield EvaluationSet.of(
                        model.targets, inputs, models, [frame.set_axis(labels[frame.index])]
                    )
            elif split.method != "none":
                yield scored

        row_labels, notes, saved = self.table.row_labels, list(self.notes), estimator.model_
        files = {"model": request.out and str(request.out), "report": request.report and str(request.report)}
        metrics = as_json(
            {**files, "replaced": replaced, **model_summary(saved), "seconds": seconds, "notes": notes}
        )
        result = Result(
            estimator, metrics, notes, Assessment(scored, baselines), held_out, saved.record, self.files
        )
        if request.report:
            result.report(request.report)
        return result

    def _estimator(self, model: TableModel, record: Mapping[str, Any]) -> Any:
        rows = {"rows": self.table.n_rows, "rows_without_target": self.table.n_read - self.table.n_rows}
        model = replace(model, record={**model.record, **rows, **record})
        classes, request = self.table.classes(model.class_targets), self.request
        return BY_TASK[model.task]._trained(
            model, self.settings, classes, cv=request.split, keep_wild=request.keep_wild
        )

    def rescue(self, best_so_far: TableModel | None) -> Path | None:
        """After Ctrl-C, save what there is, if a file was named. Return where it is."""
        if not ((out := self.request.out) and (model := self.model or best_so_far)):
            return None
        if self.is_saved:
            self.notes.status(f"Interrupted after {out} was saved.")
            return out
        # Any earlier file may hold a better model than this one.
        marks = itertools.chain(["", ".interrupted"], (f".interrupted-{n}" for n in itertools.count(2)))
        path = next(name for mark in marks if not (name := out.with_stem(out.stem + mark)).is_file())
        self._estimator(model, {}).save(path)
        what = "the best model so far" if (cut := model.record.get("interrupted")) else "the trained model"
        earlier = f" The earlier {out} is unchanged." * (path != out)
        self.notes.status(f"Interrupted. Saved {what}, untested, as {path}.{earlier}")
        for name in cut["untrained"] if cut else ():
            self.notes.status(f"Training on {name!r} had not begun, so the model predicts a constant.")
        return path
