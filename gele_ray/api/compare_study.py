"""The study that `compare` makes of labelled texts and its flags."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from gele_ray.api import compare_rows
from gele_ray.api.compare_rows import Rows
from gele_ray.api.flags import CompareFlags
from gele_ray.api.update import Update, has_few_new_rows
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import say
from gele_ray.data.corpus import Corpus, load_corpus
from gele_ray.data.dataset import Dataset
from gele_ray.data.labelled import OWN_SPLITS, labelled_texts
from gele_ray.features.languages import Languages
from gele_ray.models import Predictions
from gele_ray.models.derived import Derived
from gele_ray.schedule.derived.answered import seen_by_exports
from gele_ray.stats.metrics import check_metric
from gele_ray.store.folder import Folder
from gele_ray.store.studies import check_study_name, safe_study_name
from gele_ray.study.options import Options
from gele_ray.study.study import Search, Study, default_metric

TRIALS, SEEDS, FOLDS = 12, 3, 5
SMALL_FILE_ROWS = 3000  # up to here, one test split leaves a score open by 3 points or more


@dataclass(frozen=True)
class Comparison:
    """What to sweep."""

    study: Study
    name: str
    options: Options
    data: dict[str, Any]  # the arguments of `labelled_texts` that made its dataset


def comparison_of(data: dict[str, Any], flags: CompareFlags, options: Options) -> Comparison:
    """Reads the data, which decides the rows, the metric and whether to cross-validate."""
    if flags.has_unlabelled:
        data = data | {"unlabelled": flags.unlabelled}
    dataset = labelled_texts(**data)
    check_study_name(name := options.name or safe_study_name(dataset.name))
    corpus = load_corpus(dataset, None, options.max_train, options.max_test, options.folds)
    train = corpus.splits["train"]

    exports = compare_rows.export_rows(
        options.models or [],
        trust_code=flags.trust_code,
        all_texts_new=flags.all_texts_new,
        trained_in=flags.trained_in or None,
    )
    named = [name for name in options.models or [] if name.rstrip("/") not in exports]
    class_sizes, languages = list(train.labels.values()), Languages.of(corpus)
    columns = bool(train.inputs.columns)
    update = Update.of(exports) if data.get("also") is not None else None
    is_default = not (named or flags.quick)
    repeats_the_export = bool(
        update and is_default and options.trials is None and has_few_new_rows(corpus)
    )
    if update and is_default:
        fresh = compare_rows.with_columns(update.own_rows()) if columns else update.own_rows()
        fresh = update.with_its_weights(fresh) if repeats_the_export else fresh
    else:
        about = class_sizes, languages, flags.quick, columns, bool(flags.max_latency)
        fresh = compare_rows.offered_rows(named, *about)
        fresh = update.with_its_settings(fresh) if update else fresh
    if clash := exports.keys() & fresh.keys():
        raise InputError(
            f"An export and a model are both named {min(clash)!r}. Write ./{min(clash)}."
        )
    rows = exports | fresh
    rows |= {name: Predictions(file) for name, file in flags.prediction_files(rows).items()}
    if (baseline := flags.baseline or next(iter(rows))) not in rows:
        raise unknown("baseline", baseline, rows)
    metric = flags.metric_for(train.labels) or (update and update.metric) or default_metric([train])
    if isinstance(metric, str):  # the schedule tries a function
        check_metric(metric)
        train.task.check_metric(metric, list(train.labels), dataset.name)

    comparisons = None
    if sizes := _curve_sizes(flags.train_sizes or [], train.rows):
        comparisons = compare_rows.curve_comparisons(rows, baseline, sizes)
        rows = compare_rows.at_sizes(rows, sizes)
    if flags.adapt or flags.has_unlabelled or flags.adapt_by:
        comparisons = comparisons or [(row, baseline) for row in rows if row != baseline]
        rows, twins = compare_rows.with_twins(rows, flags.adapt_by or "self-training")
        comparisons += twins
    if columns:
        comparisons = comparisons or [(row, baseline) for row in rows if row != baseline]
        comparisons = compare_rows.input_comparisons(rows, comparisons)

    is_split_fixed = flags.no_folds or options.folds or options.scale or sizes or flags.predictions
    if not is_split_fixed and _suits_folds(dataset, corpus, rows, Folder(options.out)):
        options = replace(options, folds=FOLDS)
        say("The file is small, so it is cross-validated. --no-folds keeps one split.")
    if (
        is_default
        and not options.time
        and not (update and all(map(compare_rows.is_quick, rows.values())))
    ):
        options = replace(options, time=flags.default_time)
    # Rows that were asked for are never dropped, nor trials that were asked for cut short.
    halving: bool | Literal["trials"] = "trials" if options.trials is None else False
    if flags.quick:
        halving = False
    elif is_default and not (sizes or update):
        halving = True
    trials = TRIALS if options.trials is None else options.trials
    leader = None
    if update and repeats_the_export:
        trials, halving, leader = 1, False, update.counterpart(fresh)
        say(
            "The new rows are too few to choose a model by, so the export's is trained again with "
            "its settings. --trials or --quick searches anew."
        )
    study = Study(
        datasets=[dataset],
        models=rows,
        metric=metric,
        search=Search(trials=trials, repeats=options.searches, halving=halving),
        seeds=options.seeds or SEEDS,
        baseline=None if comparisons else baseline,
        comparisons=comparisons or None,
        folds=options.folds,
        margin=options.margin,
        confirm=not options.no_confirm,
        max_latency=flags.max_latency,
        leader=leader,
    )
    return Comparison(study, name, replace(options, models=None), data)


def _curve_sizes(wanted: list[int], train_rows: int) -> list[int]:
    if too_large := [size for size in wanted if size >= train_rows]:
        say(f"Note: train has {train_rows:,} rows, so it takes the place of {min(too_large):,}.")
    return sorted(set(wanted) - set(too_large))


def _suits_folds(dataset: Dataset, corpus: Corpus, rows: Rows, results: Folder) -> bool:
    """Whether to cross-validate unasked: the file is small, and every row is quick."""
    splits = [corpus.splits[name] for name in OWN_SPLITS]
    if not dataset.info().foldable or sum(split.rows for split in splits) > SMALL_FILE_ROWS:
        return False
    if not all(map(compare_rows.is_quick, rows.values())):
        return False
    derived = {name: row for name, row in rows.items() if isinstance(row, Derived)}
    seen = seen_by_exports(derived, results)
    try:
        load_corpus(dataset, None, None, None, FOLDS, seen)
    except InputError:  # too few texts, groups or classes for so many folds
        return False
    return True
