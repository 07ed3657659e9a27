"""Every labelled row of a stored study's dataset as it now is, and what has changed since."""

from collections import Counter
from dataclasses import dataclass

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, plural, some
from gele_ray.data.corpus import Corpus, Split, label_type_of, save_split
from gele_ray.data.dataset import DatasetInfo
from gele_ray.data.labelled import files_of_study
from gele_ray.data.rows import joined
from gele_ray.task.labels import LabelType, as_one_text


@dataclass(frozen=True)
class AllRows:
    rows: Split
    label_type: LabelType
    changes: list[str]  # sentences, which quote no text


def all_rows(about: DatasetInfo, study: Corpus) -> AllRows:
    """A user's files are read again. Any other data can only come from the cache."""
    if not about.files:
        return AllRows(_cached_rows(about, study), study.label_type, [])
    sources = files_of_study(about).read_sources()
    train, table = sources["train"], joined(source.rows for source in sources.values())
    rows, then = save_split(table), study.splits["train"]
    if study.text_columns not in ([], train.text_columns):
        raise InputError(
            f"The study read the text from {some(study.text_columns)}, and {train.name} now has it "
            f"in {some(train.text_columns)}. Run the study again."
        )
    if type(rows.task) is not type(then.task) or len(rows.labels.keys() & then.labels) < 2:
        raise InputError(
            f"The labels in {train.name} are no longer those of the study: it has "
            f"{some(list(rows.labels))}, and had {some(list(then.labels))}. Run the study again."
        )
    return AllRows(rows, label_type_of(train.rows, rows.labels), _changes(study.labelled, rows))


def why_not_all_rows(about: DatasetInfo, study: Corpus) -> str | None:
    """Says why the rows can be had on no machine, if so."""
    if about.files or study.labelled:
        return None
    if not about.published_rows:
        return "The study does not say which rows it set aside. Run its command again."
    if any(split.rows < split.source_rows for split in study.splits.values()):
        return (
            f"The study used only a part of {about.title}. Sweep it without --max-train and "
            "--max-test."
        )
    return None


def _cached_rows(about: DatasetInfo, study: Corpus) -> Split:
    if obstacle := why_not_all_rows(about, study):
        raise InputError(obstacle)
    splits = {"all": study.labelled} if study.labelled else study.splits  # a benchmark's hold all
    if not Corpus(splits, []).cached:
        raise InputError(
            "The study's texts are not in this machine's cache. Run the study's command here with "
            "--dry-run, which reads them."
        )
    return save_split(joined(split.keyed() for split in splits.values()))


def _changes(then: Split | None, now: Split) -> list[str]:
    if then is None or then.fingerprint == now.fingerprint:
        return []
    if not Corpus({"all": then}, []).cached:
        return [f"The files have changed since the study, which read {plural(then.rows, 'row')}."]
    before, after = _pairs(then), _pairs(now)
    gone, new = (
        Counter(key for key, _ in side.elements()) for side in (before - after, after - before)
    )
    counts = {"relabelled": (gone & new).total(), "added": (new - gone).total()}
    counts["removed"] = (gone - new).total()
    changed = [f"{plural(count, 'row')} {what}" for what, count in counts.items() if count]
    return [f"The files have changed since the study: {listed(changed)}."] if changed else []


def _pairs(split: Split) -> Counter[tuple[int, str]]:
    labels = as_one_text(cache.read_table(split.labels_file)["label"])
    return Counter(zip(split.text_keys().tolist(), labels.to_pylist(), strict=True))
