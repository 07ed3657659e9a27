"""A methods paragraph for a paper, made from what a study's folder says was run."""

import json
from typing import Any

import polars as pl

from gele_ray import __version__
from gele_ray.common.units import duration, listed, plural
from gele_ray.data.dataset import ALSO
from gele_ray.models.contract import FAMILIES, HasOwnLoop, LearnsNothing, Model
from gele_ray.models.spaces import in_words
from gele_ray.report.notes import table_notes
from gele_ray.report.row_notes import DROPPED, why_no_score
from gele_ray.report.verdict_notes import chance_notes, coverage_notes
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import chosen_on_validation
from gele_ray.stats.metrics import metric_title
from gele_ray.store.index import RANDOM_TRIALS, CellEntry, DatasetEntry, RowEntry

_TPE = "Optuna's TPE (Bergstra et al. 2011; Akiba et al. 2019)"
_SCHEDULE = {
    "lr": "a learning rate of {:g}",
    "batch_size": "batches of {}",
    "max_epochs": "at most {} epochs",
    "patience": "a stop after {} validation checks without a gain",
    "max_length": "texts cut at {} tokens",
}
# The works that the paragraph may cite, by the words in which it cites them.
REFERENCES = {
    "Akiba et al. 2019": "Optuna: A Next-generation Hyperparameter Optimization Framework",
    "Bergstra et al. 2011": "Algorithms for Hyper-Parameter Optimization",
    "Büyüköz et al. 2020": "Analyzing ELMo and DistilBERT on Socio-political News Classification",
    "Holm 1979": "A Simple Sequentially Rejective Multiple Test Procedure",
    "Hu and Liu 2004": "Mining and Summarizing Customer Reviews",
    "Hu et al. 2022": "LoRA: Low-Rank Adaptation of Large Language Models",
    "Hürriyetoğlu et al. 2019": "Overview of CLEF 2019 Lab ProtestNews",
    "Kingma and Ba 2015": "Adam: A Method for Stochastic Optimization",
    "Loshchilov and Hutter 2019": "Decoupled Weight Decay Regularization",
    "Niu et al. 2019": (
        "Enhancing Local Feature Extraction with Global Representation for Neural Text "
        "Classification"
    ),
    "Pang and Lee 2005": (
        "Seeing Stars: Exploiting Class Relationships for Sentiment Categorization with Respect "
        "to Rating Scales"
    ),
    "Pedregosa et al. 2011": "Scikit-learn: Machine Learning in Python",
    "Peters et al. 2018": "Deep Contextualized Word Representations",
    "Reimers and Gurevych 2019": "Sentence-BERT: Sentence Embeddings using Siamese BERT-Networks",
    "Tunstall et al. 2022": "Efficient Few-Shot Learning Without Prompts",
    "Wolf et al. 2020": "Transformers: State-of-the-Art Natural Language Processing",
    "Zeiler 2012": "ADADELTA: An Adaptive Learning Rate Method",
    "Zhang et al. 2015": "Character-level Convolutional Networks for Text Classification",
}


def methods_paragraph(study: Comparisons) -> str | None:
    results = study.results
    if not (datasets := results.scored_datasets):
        return None
    models = [m for m in results.models if any(m in results.scored(d) for d in datasets)]
    places = [
        (dataset, model)
        for dataset in datasets
        for model in results.models
        if model in results.scored(dataset) or why_no_score(results, dataset, model) == DROPPED
    ]
    sentences = [
        f"We {'compared' if models[1:] else 'scored'} {listed(models)} by {results.metric_title}.",
        *(_data(results, dataset) for dataset in datasets),
        *_recipes(results),
        *_encoders(results, models),
        *_tuning(results),
        *_tests(study),
        *_refits(study),
        *chance_notes(study),
        *table_notes(results, places, with_budget=False),
        *_hardware(results),
        f"The study was run with gele-ray {listed(_versions(results))}.",
    ]
    return " ".join(sentences)


def references_in(text: str) -> str:
    """Lists the works that the text cites; empty if there are none."""
    cited = [f"{work}: {title}." for work, title in REFERENCES.items() if work in text]
    return " ".join(["References.", *cited]) if cited else ""


def _data(results: StudyResults, dataset: str) -> str:
    about = results.index.datasets[dataset]
    rows = {name: f"{split.rows:,}" for name, split in about.splits.items()}
    if about.folds:
        sizes = f"its {rows['test']} texts were divided into {len(about.folds)} stratified folds"
        sizes += ", and each was tested by models trained and validated on the others"
    else:
        sizes = f"we used {rows['train']} texts for training, {rows['validation']} for validation "
        sizes += f"and {rows['test']} for testing"
    others = [f"{name} ({rows[name]} texts)" for name in results.test_splits(dataset)[1:]]
    extra = f" The models were also tested on {listed(others)}." if others else ""
    extra += _how_split(about)
    if about.task.order and results.trained(dataset):
        extra += (
            " To use the order, ridge regression took the place of any classifier on character "
            "n-grams or on a text's frozen vector, and the networks' usual loss also had the "
            "squared distance from the expected class to the label. The rule that turns a model's "
            "probabilities into a class was chosen on validation."
        )
    elif about.task.fits_thresholds and results.trained(dataset):
        extra += " The labels' thresholds were chosen on validation."
    elif any('"biases"' in details for details in results.runs["details"].drop_nulls()):
        extra += " The threshold of each model's answers was chosen on validation."
    cited = f" ({about.citation})" if about.citation else ""
    return f"{about.title}{cited} has {about.task.classes_in_words}; {sizes}.{extra}"


def _how_split(about: DatasetEntry) -> str:
    if not about.files:  # a benchmark's or a frame's test set may be given, or be ours
        return ""
    given = [name for name in ("validation", "test") if name in about.files]
    said = f" The {listed(given)} texts came as files of their own." if given else ""
    if made := [name for name in ("validation", "test") if name not in given]:
        if about.reading.get("date"):
            return f"{said} The split is by date, with the latest texts in the {made[-1]} split."
        together = "a text's near-copies" + (" and its group" if about.reading.get("group") else "")
        said += (
            f" The {listed(made)} texts were drawn by their hashes, stratified by label, with "
            f"{together} kept in one split."
        )
    if any(name.startswith(ALSO) for name in about.files):
        said += " Further labelled texts were added to the training split alone."
    return said


def _recipes(results: StudyResults) -> list[str]:
    """Says what each trained row is, and how a network's training went."""
    by_recipe: dict[str, dict[str, None]] = {}
    for dataset, model in results.trained_places:
        about = results.index.models[model]
        used = results.settings(dataset, model)
        searched = about.space if results.cells_by_place[dataset, model][0].trials else {}
        fixed = {name: value for name, value in used.items() if name not in searched}
        family = FAMILIES.get(about.family, Model)
        parts = _as_written(fixed, about, family) if family.settings_are_users else _schedule(fixed)
        recipe = family.method_with(fixed) + (f", using {listed(parts)}" if parts else "")
        if about.train_rows:
            rows = results.index.training_rows(dataset, model)
            recipe += f", trained on a stratified sample of {rows:,} texts"
        if about.preprocess:
            recipe += f", on texts that our function {about.preprocess} has preprocessed"
        by_recipe.setdefault(recipe, {})[model] = None
    return [
        f"{listed(models)} {'is' if len(models) == 1 else 'are each'} {recipe}."
        for recipe, models in by_recipe.items()
    ]


def _as_written(fixed: dict[str, Any], about: RowEntry, family: type[Model]) -> list[str]:
    """Gives settings whose meaning we do not know by their names: all of a function's, and of a
    library's many only those that the row changes."""
    shown = fixed if issubclass(family, HasOwnLoop) else about.settings
    return [f"{name} = {value}" for name, value in fixed.items() if name in shown]


def _schedule(settings: dict[str, Any]) -> list[str]:
    parts = {
        name: words.format(settings[name])
        for name, words in _SCHEDULE.items()
        if settings.get(name)
    }
    epochs = settings.get("max_epochs") or 0
    # With a check at each epoch's end alone, a patience of all later epochs stops nothing.
    outlasts = (settings.get("patience") or epochs) >= epochs - 1
    if epochs and outlasts and not settings.get("check_every"):
        parts.pop("patience", None)
        parts["max_epochs"] = plural(epochs, "epoch")
    if settings.get("max_words"):  # `max_length` then cuts only a piece
        parts["max_length"] = f"a text's first {settings['max_words']:,} words, in pieces"
    return list(parts.values())


def _ranges(results: StudyResults) -> list[str]:
    by_space: dict[str, dict[str, None]] = {}
    for (_, model), cells in results.cells_by_place.items():
        if cells[0].trials:
            by_space.setdefault(in_words(results.index.models[model].space), {})[model] = None
    return [f"The search of {listed(rows)} covered {space}." for space, rows in by_space.items()]


def _hardware(results: StudyResults) -> list[str]:
    is_trained = pl.col("model").is_in(results.of_kind("trained"))
    runs = results.runs.filter(is_trained).unique("run_id", maintain_order=True)
    places = set()
    for device, versions in runs.filter(status="done").select("device", "versions").unique().rows():
        processor = json.loads(versions).get("processor")
        cpu = f"CPU cores ({processor})" if processor else "CPU cores"
        places.add(cpu if device == "cpu" else f"shares of a GPU ({device})")
    spent = duration(float(runs["seconds"].sum()))
    took = f"The {plural(len(runs), 'run')} took {spent} of worker time on {listed(sorted(places))}"
    return [f"{took}, without tokenizing and encoding."] if places else []


def _encoders(results: StudyResults, models: list[str]) -> list[str]:
    rows = {name: results.index.models[name] for name in models}
    named = [
        f"{name} uses {row.pretrained_name}"
        for name, row in rows.items()
        if row.pretrained and row.kind == "trained"
    ]
    return [f"{listed(named)}."] if named else []


def _tuning(results: StudyResults) -> list[str]:
    by_budget: dict[str, dict[str, None]] = {}
    for (dataset, model), cells in results.cells_by_place.items():
        if model not in results.trained(dataset):
            continue
        tuning, searches = _search(cells[0]), results.searches(dataset, model)
        if searches > 1:
            tuning += f", in each of {searches} independent searches"
        runs = results.finals(dataset, model).filter(search=0)["seed"].n_unique()
        what = "the chosen settings afresh " if cells[0].trials else ""
        final = f"trained {what}with {plural(runs, 'seed')}"
        if results.index.models[model].deterministic:
            final = "trained once, as the fit has no randomness"
        if issubclass(FAMILIES.get(results.index.models[model].family, Model), LearnsNothing):
            final = "trained on no labelled text"
        in_folds = ", in each fold" if results.folds(dataset) else ""
        by_budget.setdefault(f"we {tuning}, and {final}{in_folds}", {})[model] = None
    return [
        *(f"For {listed(models)} {budget}." for budget, models in by_budget.items()),
        *_ranges(results),
        *_schedulers(results),
        *_choices(results),
    ]


def _schedulers(results: StudyResults) -> list[str]:
    names = {cell.scheduler for cell in results.cells.values() if cell.scheduler and cell.trials}
    return [
        f"Ray Tune's {name} could stop trials early, judging each search's apart. Which it stopped "
        "depends on timing, so the search may not repeat exactly. No final run was stopped."
        for name in sorted(names)
    ]


def _choices(results: StudyResults) -> list[str]:
    if not (chosen := chosen_on_validation(results)):
        return []
    what = listed(f"the {kind} of {listed(rows)}" for kind, rows in chosen.items())
    return [
        f"We chose {what} by {metric_title(results.index.metric)} on validation, never on the "
        "texts that they were tested on."
    ]


def _refits(study: Comparisons) -> list[str]:
    names = [
        f"{study.results.leader(dataset)}{study.results.where(dataset)}"
        for dataset in study.results.datasets
        if study.refitted(dataset)
    ]
    said = (
        f"We trained the best model on validation ({listed(names)}) once more with the validation "
        "texts too, and left that out of every comparison."
    )
    return [said] if names else []


def _search(cell: CellEntry) -> str:
    trials, by_tpe = len(cell.trials), cell.tpe_trials
    if not trials:
        return "kept the settings as written"
    if cell.enumerated:
        return f"tried all {trials} settings in the search space"
    if cell.sampler:
        return f"ran {plural(trials, 'trial')} with {cell.sampler} in Optuna (Akiba et al. 2019)"
    if by_tpe == 0 or trials <= RANDOM_TRIALS:
        return f"ran {plural(trials, 'trial')} of a random search"
    if by_tpe is None:
        return (
            f"ran {trials} trials with Optuna, whose TPE takes over from a random search once "
            f"{RANDOM_TRIALS} have a score"
        )
    return f"ran {trials - by_tpe} trials of a random search and then {by_tpe} of {_TPE}"


def _tests(study: Comparisons) -> list[str]:
    if not (tested := [f for f in study.verdicts + study.effects if f.verdict.p is not None]):
        return ["No difference was tested for significance."]
    variance = (
        "the variance due to the paired test examples"
        if all(finding.deterministic for finding in tested)
        else "a variance that adds the part due to random seeds (as in Welch's test) to the part "
        "due to the paired test examples"
    )
    sentences = [
        f"Differences were tested two-sided at the 0.05 level, with {variance}, and with Holm's "
        "correction (Holm 1979) within each dataset and split."
    ]
    if any(cell.confirmation.searches for cell in study.results.cells.values()):
        sentences.append(
            "Where one search showed a difference, we repeated the searches of those models, and "
            "claim the difference only if it held with each search as one observation."
        )
    if study.margin:
        sentences.append(
            f"Non-inferiority and equivalence were tested one-sided, with a margin of "
            f"{100 * study.margin:g} points."
        )
    return sentences + coverage_notes(study)


def _versions(results: StudyResults) -> list[str]:
    found = {json.loads(text).get("gele-ray", __version__) for text in results.runs["versions"]}
    return sorted(found)
