"""What `train` and `search` share: reading the rows, fitting, and giving the results."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bpnn.cli.choosing import as_spelled
from bpnn.cli.datasets import held
from bpnn.cli.describing import print_networks, print_record, summary
from bpnn.cli.options import Place
from bpnn.cli.printing import Notes, print_json, say
from bpnn.cli.request import Request
from bpnn.cli.streaming import should_stream, streamed
from bpnn.engines.threads import thread_limit
from bpnn.errors import SettingError
from bpnn.inspection.assessment import Assessment
from bpnn.inspection.baselines import baseline_figures
from bpnn.inspection.evaluation_set import EvaluationSet, some_rows
from bpnn.reporting.networks import kinds_in
from bpnn.streaming.local import LocalTable
from bpnn.streaming.table import LargeTable
from bpnn.support.files import check_outputs, folder_beside
from bpnn.tables.table import file_in_words
from bpnn.tabular import Settings
from bpnn.tabular.best_so_far import Draft
from bpnn.tabular.fitting import fit_rows, fit_table_model
from bpnn.tabular.metrics import measure, measure_blocks
from bpnn.tabular.model import TableModel
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.resuming import table_digest, with_checkpoint
from bpnn.training.workers import on_all_cores
from bpnn.workflow.splits import Split, copied_share

MOST_ROWS_FOR_TRAINING_FIGURES = 100_000
NOTED_COPIES = 0.05
HELD = Place(stream=False)


class Job:
    """Whatever can be refused is refused here, before any training."""

    def __init__(
        self,
        request: Request,
        out: Path | None,
        report: Path | None,
        plot: Path | None = None,
        place: Place = HELD,
    ) -> None:
        request = request.checked()
        self.file, self.testing, self.report = (file := request.file), request.testing, report
        name = file.resolve().name if file.is_dir() else file.name  # "." has no name
        self.out, self.scheduler = out or Path(Path(name.removesuffix(".gz")).stem + ".bpnn"), place.scheduler
        check_outputs([self.out, report, plot], [file, self.testing.file])
        with self.on_cluster():  # a wrong address must not cost the reading of a huge file
            pass

        self.notes, self.draft, self.is_saved = Notes(), Draft[TableModel](), False
        if should_stream(file, place):
            dataset = streamed(request, place.scratch or folder_beside(self.out), self.notes)
        else:
            dataset = held(request, self.notes)
        self.as_read, self.split, self.on_disk, self.tested = dataset
        self.tasks = self.as_read.tasks
        if (copies := copied_share(self.split, self.on_disk)) >= NOTED_COPIES:
            self.notes.add(
                f"{copies:.0%} of the scored rows are exact copies of rows that were trained on. Unless such "
                "repeats are to be expected in use, the figures flatter the model: remove the copies."
            )
        self.started = time.perf_counter()

    def on_cluster(self) -> AbstractContextManager[None]:
        """Spread whole fits over the scheduler's workers, if one was named."""
        if not self.scheduler:
            return nullcontext()
        from bpnn.distributed.cluster import backend

        return backend(self.scheduler)

    def _training_table(self) -> AbstractContextManager[pd.DataFrame | LargeTable]:
        if not self.scheduler:
            return nullcontext(self.on_disk or self.split.frame)
        from bpnn.distributed.cluster import spread

        return spread(self.scheduler, self.on_disk or LocalTable.over(self.split.frame))

    def checkpointing(
        self, settings: Settings, path: Path | None, resume: bool
    ) -> AbstractContextManager[Settings]:
        """Give the settings to fit with. What has no bearing on training, such as a test file, may change."""
        if path is None:
            return nullcontext(settings)
        if path.resolve() in [output.resolve() for output in (self.out, self.report) if output]:
            raise SettingError(
                f"{path} is named for the checkpoint and for an output. Give each its own name."
            )
        split, (how, fraction, *_) = self.split, self.testing
        choices: dict[str, object] = {"the targets": self.tasks, "--split": how}
        choices |= {"--test-fraction": fraction, "--folds": split.cross_validates and len(split.parts)}
        choices |= {"streaming": bool(self.on_disk)}
        choices |= {"training on a cluster": bool(self.scheduler)}
        data = {
            "the choice of columns": repr(list(split.frame.columns)),
            "the training rows": table_digest(self.on_disk or split.frame),
        }
        return with_checkpoint(settings, path, resume, data, choices)

    def fit(self, settings: Settings, *, folds: bool = True) -> tuple[TableModel, list[TableModel]]:
        """Return the model to save, and those of the split's folds."""
        split = self.split
        with ProgressLine() as progress:
            if not (folds and split.cross_validates):
                with self._training_table() as table:
                    return fit_table_model(table, self.tasks, settings, progress, draft=self.draft), []
            if settings.max_time:  # the limit is for all the models together
                rounds = math.ceil((1 + len(split.parts)) / thread_limit(None))
                settings = replace(settings, max_time=settings.max_time / rounds)
            jobs = [partial(fit_table_model, split.frame, self.tasks, settings, draft=self.draft)]
            for number, part in enumerate(split.parts, 1):
                own = replace(settings, checkpoint=settings.checkpoint and settings.checkpoint.part(number))
                jobs.append(partial(fit_rows, split.frame, part.training, self.tasks, own))
            if self.scheduler and settings.checkpoint:
                self.notes.add("The folds trained on this machine, where their checkpoint is.")
            with nullcontext() if settings.checkpoint else self.on_cluster():
                model, *fold_models = on_all_cores(jobs, progress.count, settings.device)
        return model, fold_models

    def so_far(self) -> TableModel | None:
        """Return the best model of a fit that has been interrupted, with no figures."""
        model = self.draft.make()
        return model and self._as_read(model)

    def _as_read(self, model: TableModel) -> TableModel:
        source, _, left_out, spellings, n_read, n_answered = self.as_read
        record = model.record | {"left_out": left_out | model.record["left_out"]}
        record |= {"rows": n_answered, "rows_without_target": n_read - n_answered}
        return replace(model, targets=as_spelled(model.targets, spellings), source=source, record=record)

    def finish(
        self,
        model: TableModel,
        fold_models: Sequence[TableModel],
        json: bool,
        search: Mapping[str, Any] | None = None,
    ) -> None:
        """Score, save and report."""
        seconds, split = time.perf_counter() - self.started, self.split
        model = self._as_read(model)
        assessment = assess(model, split, fold_models)
        chose = search is not None and split.cross_validates
        file, sheet = self.testing.file, self.testing.sheet
        how = {
            "folds": split.cross_validates and len(split.parts),
            "file": file and file_in_words(Path(file.name), sheet),
            "chose": chose,
        }
        trained_on = split.frame.iloc[some_rows(len(split.frame), MOST_ROWS_FOR_TRAINING_FIGURES)]
        figures = measure_blocks(model, self.tested.frames()) if self.tested else assessment.trial.figures
        model.record.update(
            split={"method": split.method, **{key: value for key, value in how.items() if value}},
            train=measure(model, trained_on),
            test=None if split.method == "none" or chose else figures,
            baselines=assessment.baselines,
        )
        if chose:
            model.record["validation"] = assessment.trial.figures
        if search:
            model.record["search"] = search
        replaced = self.out.is_file()
        model.save(self.out)
        self.is_saved = True

        if split.method == "none":
            why = (
                "--test-fraction is 0"
                if self.testing.fraction == 0
                else "the table is too small to hold rows out"
            )
            self.notes.add(f"Trained on all rows, since {why}.")
        if self.report:
            from bpnn.reporting.page import write_page

            write_page(
                self.report,
                assessment,
                kinds_in(model),
                model.record,
                source=self.file.name,
                notes=self.notes.lines,
            )
        if json:
            files = {"model": str(self.out), "replaced": replaced, "report": self.report and str(self.report)}
            print_json({**files, **summary(model), "seconds": seconds, "notes": self.notes.lines})
            return
        print_networks(model)
        print_record(model.record)
        say(f"Trained in {seconds:.1f} s. Saved {self.out}{', in place of the earlier file' * replaced}.")
        if self.report:
            say(f"Wrote {self.report}.")


def assess(model: TableModel, split: Split, fold_models: Sequence[TableModel] = ()) -> Assessment:
    """`model` has trained on the split's frame and, under cross-validation, each fold's on its part."""
    models = fold_models if split.cross_validates else [model]
    used = {column.name for each in (model, *models) for column in each.columns}
    inputs = [name for name in split.frame.columns if name in used]
    trial = EvaluationSet.of(model.targets, inputs, models, [part.scored for part in split.parts])
    figures = baseline_figures(trial, lambda index: split.frame.iloc[split.parts[index].training])
    return Assessment(trial, figures)
