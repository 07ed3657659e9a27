"""From a study and its stored runs to the jobs that come next."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

from gele_ray.common.units import listed
from gele_ray.data.dataset import Dataset
from gele_ray.results.stored import StudyResults
from gele_ray.schedule import confirmation
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cell_spec import CellSpec, fold_specs
from gele_ray.schedule.derived.cell import DerivedCell, DerivedJob
from gele_ray.schedule.derived.kinds import derived_cells
from gele_ray.schedule.halving import Halving
from gele_ray.schedule.inputs import Inputs
from gele_ray.schedule.scope import Scope
from gele_ray.schedule.study_index import stored_index, update_index
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import OUTAGE_SECONDS, Folder
from gele_ray.store.index import Confirmation, Params, SpeedEntry
from gele_ray.store.runs import Run, Runs
from gele_ray.store.studies import prefetched
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.training.job import Job

Announce = Callable[[str], None]


class Schedule:
    """Hands out the jobs whose needs are met, and is told their runs. It trains nothing.

    Its policies decide what follows: a `Cell` its search and rungs, `Halving` which rows go on,
    and those of `extend` what a whole study's results call for.
    """

    def __init__(self, study: Study, name: str, options: Options) -> None:
        self.scope = Scope(study, name, options)
        self.folder_name, self.runs = self.scope.folder_name, Runs(Folder(options.out))
        self.runs.folder.check_format()
        self.runs.folder.patience = OUTAGE_SECONDS  # not before: a wrong address must fail at once
        self.earlier = stored_index(self.runs.folder, self.folder_name)
        stored = self.earlier.datasets if self.earlier else {}
        self.inputs = Inputs(self.scope, self.runs.folder, stored)
        self.is_paused = False
        self.cells: list[Cell] = []
        self._confirmations: dict[tuple[str, str], Confirmation] = {}  # by dataset and row
        self._recorded: object = None  # all that had a part in the index, when it was last written
        self._add_missing_cells()

    @property
    def has_work(self) -> bool:
        is_derived = all(cell.complete for cell in self.derived_cells)
        return bool(self.unfinished) or not (self.inputs.are_complete and is_derived)

    @property
    def unfinished(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.waiting or cell.is_held]

    @property
    def failures(self) -> list[Run]:
        return [run for cell in self.cells for run in cell.failures]

    @property
    def may_pause(self) -> bool:
        """Whether a time limit can come, or has come, before the study's end."""
        was_paused = self.earlier and self.earlier.paused_after
        is_open = self.unfinished or self.inputs.awaited_rows or was_paused
        return bool(self.scope.options.time and is_open)

    def jobs(self) -> list[Job]:
        """Returns the training jobs that are ready. Rows may share one."""
        ready = (job for cell in self.cells for job in cell.waiting.values())
        return list({(job.run_id, job.stop): job for job in ready}.values())

    def derived_jobs(self) -> list[DerivedJob]:
        """Returns the jobs that are ready and need no worker, such as a blend's."""
        return [job for cell in self.derived_cells for job in cell.advance()]

    def finish(self, job: Job, run: Run) -> list[Cell]:
        """Takes a training job's result. Returns the cells that have new jobs."""
        waiting = [cell for cell in self.cells if cell.waits_for(job)]
        return [cell for cell in waiting if cell.finish(job, run)] + self._halve()

    def extend(self, announce: Announce) -> bool:
        """Adds the jobs that the recorded study's results call for, once no other is left. Returns
        whether there were any. Confirmation comes first, as it can change the leader."""
        policies = []
        if self.scope.confirms and confirmation.may_be_needed(self.cells):
            policies.append(self._confirm)
        if any(cell.spec.can_refit for cell in self.cells):
            policies.append(self._refit_leaders)
        for policy in policies:
            try:
                added = policy(StudyResults.read(self.runs.folder, self.folder_name))
            except DamagedError:  # of a row that this command leaves alone; the report names it
                continue
            if added:
                announce(added)
                return True
        return False

    def take_downloads(self, failures: Mapping[str, str]) -> None:
        """Adds the cells whose data or weights have come. `failures` are messages, by title."""
        self.inputs.look_again(failures)
        self.cells = [cell for cell in self.cells if str(cell.spec.metric) == self.inputs.metric]
        self._add_missing_cells()

    def record(self) -> None:
        """Brings the study's index up to date."""
        entries = [cell.entry() for cell in self.cells] + [c.entry() for c in self.derived_cells]
        ended = [len(cell.results) for cell in self.cells]  # an entry also lists runs that wait
        state = entries, ended, self.is_paused, [*self.inputs.corpora], [*self.inputs.unavailable]
        if state != self._recorded:
            update_index(self.runs, self.scope, self.inputs, entries, self.is_paused)
            self._recorded = state

    def _confirm(self, results: StudyResults) -> str:
        wanted, said = confirmation.called_for(results, self.cells, self.scope.fixes_searches)
        if wanted:
            self._confirmations |= wanted
            self.cells = [cell for cell in self.cells if cell.spec.key[:2] not in wanted]
            self.earlier = stored_index(self.runs.folder, self.folder_name)
            self._add_missing_cells()
        return said

    def _refit_leaders(self, results: StudyResults) -> str:
        """Has each dataset's leader, or the members that it uses, trained with validation too."""
        names = []
        for dataset, leader in {name: results.leader(name) for name in results.datasets}.items():
            place = dataset, leader
            cells = [cell for cell in self.cells if cell.spec.key[:2] == place and cell.complete]
            cells += [m for c in self.derived_cells if c.key[:2] == place for m in c.used_cells()]
            for cell in cells:
                cell.refit()
            if any(cell.waiting for cell in cells):
                names.append(f"{leader}{results.where(dataset)}")
        if not names:
            return ""
        shown = listed(names, most=20)
        return f"Training the best model once more, with the validation rows too: {shown}."

    def _halve(self) -> list[Cell]:
        return [cell for halving in self._halvings for cell in halving.decide()]

    def _add_missing_cells(self) -> None:
        """Adds the cells that the inputs now allow, and builds anew all that rests on the cells."""
        scope, inputs = self.scope, self.inputs
        datasets = [dataset for dataset in scope.datasets if dataset.name in inputs.corpora]
        trials, present = self._recorded_trials(), {cell.spec.key[:2] for cell in self.cells}
        with prefetched(self.runs, self.folder_name, self.earlier):
            for dataset, name in product(datasets, inputs.located):
                if (dataset.name, name) not in present:
                    for spec in self._specs(dataset, name):
                        self.cells.append(Cell(spec, self.runs, trials.get(spec.search_key())))
            self._halvings: list[Halving] = []
            self.derived_cells: list[DerivedCell] = []
            for dataset in datasets:
                cells = [cell for cell in self.cells if cell.spec.key.dataset == dataset.name]
                if scope.budget.halving is True:
                    self._halvings.append(Halving.of(scope, cells, inputs.unavailable))
                for name in (name for name in scope.models if name in scope.study.derived):
                    corpus, awaited = inputs.corpora[dataset.name], inputs.awaited_rows
                    metric = inputs.metric_on(dataset.name)
                    about = name, dataset.name, corpus, cells, awaited, self.runs
                    self.derived_cells += derived_cells(scope.study, metric, *about)
            self._halve()
            speeds = self._stored_speeds()
            for cell in self.cells:
                cell.speed = cell.speed or _among(speeds, cell.final_results())
            self.derived_jobs()  # which finds the stored runs
            for derived in self.derived_cells:
                derived.speed = _among(speeds, derived.finals)
        for cell in self.cells if self.may_pause else ():  # any row may lead by then
            cell.refit()

    def _specs(self, dataset: Dataset, name: str) -> list[CellSpec]:
        """Returns a row's spec for each fold and search."""
        scope, corpus = self.scope, self.inputs.corpora[dataset.name]
        model, metric = self.inputs.located[name], self.inputs.metric_on(dataset.name)
        folds = fold_specs(scope, name, model, dataset, corpus, metric)
        planned = scope.budget.searches_for(scope.rows[name].deterministic, folds[0].space)
        further = self._confirmations.get((dataset.name, name))
        if further is None:
            further = confirmation.begun_earlier(folds[0], self.earlier, scope)
        return [
            replace(
                spec,
                key=spec.key._replace(search=search),
                competes=scope.competes(name) and search < planned,
                confirmation=further,
            )
            for spec, search in product(folds, range(max(planned, further.searches)))
        ]

    def _stored_speeds(self) -> dict[str, SpeedEntry]:
        earlier = self.earlier.cells + self.earlier.unfinished if self.earlier else []
        return {cell.speed.run_id: cell.speed for cell in earlier if cell.speed}

    def _recorded_trials(self) -> dict[str, list[Params]]:
        """Returns each search's longest list of trials, except for enumerated searches."""
        cells = self.earlier.cells + self.earlier.unfinished if self.earlier else []
        return {
            cell.search_key: [trial.params for trial in cell.trials]
            for cell in sorted(cells, key=lambda cell: len(cell.trials))
            if not cell.enumerated
        }


def _among(speeds: Mapping[str, SpeedEntry], runs: list[Run]) -> SpeedEntry | None:
    return next((speeds[run.run_id] for run in runs if run.run_id in speeds), None)
