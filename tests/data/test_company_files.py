"""Splits of files that mix footers, templates, copies, groups, dates and kinds of label."""

import re
from collections import Counter
from itertools import combinations, pairwise

import polars as pl
import pytest

from gele_ray import InputError
from gele_ray.data import labelled_texts
from tests.data.company_files import Mix, mixes
from tests.support import folds_of


def parts(frame, splits):
    return {name: frame[rows["example"].to_numpy()] for name, rows in splits.items()}


def class_rows(rows):
    return Counter(rows["label"].explode() if rows["label"].dtype == pl.List else rows["label"])


def assert_apart(splits, mix):
    for column in ["message", *["author"] * bool(mix.groups)]:
        for one, other in combinations(splits.values(), 2):
            assert not set(one[column]) & set(other[column])


UNLIKE_REPLIES = Mix(seed=93, messages=586, templates=True, copies=3)


@pytest.mark.parametrize("mix", [*mixes(60), UNLIKE_REPLIES])
def test_nothing_rare_crosses_no_row_vanishes_and_sizes_and_shares_are_kept(mix):
    frame, notes = mix.frame(), []
    splits = parts(frame, mix.dataset(frame).read(None, notes))
    assert_apart(splits, mix)

    kept = sum(map(len, splits.values()))
    said = " ".join(map(str, notes))
    counted = re.findall(r"(?:Left|leaves) out ([\d,]+)", said)
    assert kept + sum(int(count.replace(",", "")) for count in counted) == len(frame)

    if mix.dates:
        for earlier, later in pairwise(splits.values()):
            assert earlier["sent"].max() <= later["sent"].min()
        for name, rows in splits.items():
            assert f"{name} from {rows['sent'].min()} to {rows['sent'].max()}" in said
    for held_out in (splits["validation"], splits["test"]):
        if kept < len(frame):  # groups and copies that span dates or each other cost rows
            assert 0.1 < len(held_out) / kept < 0.33
        elif mix.dates:
            assert len(held_out) == pytest.approx(0.15 * kept, rel=0.34)
        else:
            assert len(held_out) == pytest.approx(0.15 * kept, abs=4)
            for label, count in class_rows(frame).items():
                assert class_rows(held_out)[label] == pytest.approx(0.15 * count, abs=4, rel=0.15)
    is_tangled = mix.dates == "busy" and mix.groups == "uneven" and mix.copies_cross_groups
    assert len(splits["train"]) > (0.35 if is_tangled else 0.45) * kept
    if not mix.dates:
        assert class_rows(splits["train"]).keys() == class_rows(frame).keys()


@pytest.mark.parametrize("mix", [mix for mix in mixes(45) if not mix.dates])
def test_folds_test_every_row_once_and_are_alike(mix):
    frame = mix.frame()
    folds = [parts(frame, fold) for fold in folds_of(mix.dataset(frame), 3)]
    assert sum(len(fold["test"]) for fold in folds) == len(frame)
    for fold in folds:
        assert_apart(fold, mix)
        assert len(fold["test"]) == pytest.approx(len(frame) / 3, rel=0.05)
        for label, count in class_rows(frame).items():
            assert class_rows(fold["test"])[label] == pytest.approx(count / 3, abs=4, rel=0.15)


def test_a_template_is_no_reason_to_keep_rows_together():
    frame = Mix(templates=True, footers=1, messages=600).frame()
    splits = labelled_texts(frame, text="text", label="label").read(None, notes := [])
    assert class_rows(parts(frame, splits)["test"]) == {"a": 30, "b": 30, "c": 30}
    assert not any("Near-copies" in note for note in map(str, notes))


def test_a_small_class_that_follows_a_template_is_split_too():
    resets = pl.DataFrame({"text": [f"Reset the password of {n}" for n in range(20)], "label": "r"})
    frame = pl.concat([Mix(messages=980).frame()["text", "label"], resets])
    splits = parts(frame, labelled_texts(frame).read(None, []))
    assert [class_rows(rows)["r"] for rows in splits.values()] == [14, 3, 3]


def test_classes_that_every_group_has_are_split_whichever_stands_first():
    rows = [
        {
            "text": f"{Mix(seed=n, messages=1).frame()['text'][0]}",
            "label": "ab"[n % 2],
            "by": n // 6,
        }
        for n in range(120)
    ]
    splits = labelled_texts(rows, text="text", label="label", group="by").read(None, notes := [])
    assert [Counter(splits[name]["label"].to_pylist()) for name in splits] == [
        {"a": size, "b": size} for size in (42, 9, 9)
    ]
    assert not any("too small" in note for note in map(str, notes))


def test_a_busy_date_is_divided_and_the_plan_says_so():
    mix = Mix(dates="busy", messages=1000)
    splits = mix.dataset(mix.frame()).read(None, notes := [])
    assert [len(rows) for rows in splits.values()] == [700, 150, 150]
    assert "A date with many rows is divided" in str(notes[-1])


def test_groups_that_last_for_the_whole_period_leave_rows_to_train_on():
    mix = Mix(dates="even", groups="even", messages=1000)
    frame = mix.frame().with_columns(pl.col("author") % 40)
    train, validation, test = map(len, mix.dataset(frame).read(None, []).values())
    assert train > 220 and validation > 50 and test > 100
    with pytest.raises(InputError, match="every earlier row has a group or a text in common"):
        mix.dataset(frame.with_columns(author=1)).read(None, [])


@pytest.mark.parametrize("length", [90, 400])
def test_real_tweets_stay_with_their_twins_under_a_footer(real_data, length):
    tweets = pl.read_csv(real_data / "field/tweet_emotion/train.csv").head(1000)
    footer = " ".join(pl.read_csv(real_data / "field/lounges/train.csv")["text"][:5])[:length]
    twins = (tweets.with_columns(text=s + pl.col("text") + f" {footer}") for s in ("", "Answer: "))
    splits = labelled_texts(pl.concat(twins)).read(None, [])
    test, train = ({n % 1000 for n in splits[s]["example"].to_pylist()} for s in ("test", "train"))
    assert len(test) > 140 and len(test & train) <= 1
