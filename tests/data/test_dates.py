"""`--date`: a split that trains on the past."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from tests.support import read_table


def drifting(rows=400):
    """In the last tenth, the words mean the opposite. The file is not in order."""
    start, numbers = datetime(2020, 1, 1), [(7 * n) % rows for n in range(rows)]
    return pl.DataFrame(
        {
            "text": [f"{['good', 'bad'][n % 2 ^ (n >= 0.9 * rows)]} w{n}" for n in numbers],
            "label": ["ab"[n % 2] for n in numbers],
            "sent": [f"{start + timedelta(n // 4):%d/%m/%Y}" for n in numbers],
        }
    )


def test_the_latest_rows_are_held_out_and_those_without_a_date_are_counted():
    undated = pl.DataFrame({"text": ["x", "y"], "label": ["a", "b"], "sent": [None, "n/a"]})
    splits = labelled_texts(pl.concat([drifting(), undated]), date="sent").read(None, notes := [])
    train, validation, test = (pl.Series(rows["date"]) for rows in splits.values())
    assert train.max() < validation.min() and validation.max() < test.min()
    assert [len(rows) for rows in splits.values()] == [280, 60, 60]
    assert any("Left out 2 rows with no date" in note for note in map(str, notes))


def test_a_column_of_dates_is_named_but_numbers_are_not():
    frame = drifting().select(pl.int_range(2000, 2400).alias("id"), pl.all())
    labelled_texts(frame).read(None, notes := [])
    assert [note for note in map(str, notes) if "--date" in note] == [
        "The column 'sent' holds dates. To train on the past and test on the latest rows, give "
        "--date sent."
    ]


@pytest.mark.usefixtures("no_timing")
def test_the_commands_show_the_drop_over_time(tmp_path, monkeypatch, capsys):
    from gele_ray import read_results

    monkeypatch.chdir(tmp_path)
    drifting().write_csv("mail.csv")
    flags = ["mail.csv", "--date", "sent", "--models", "MNB", "--executor", "serial"]
    assert main(["compare", *flags]) == 0
    assert read_results().errors("dates")["score"].round(2).to_list() == [1, 0.67, 0, 0, 0]
    assert "Over time, on test" in (tmp_path / "results/studies/mail/report.html").read_text()
    assert "split is by date" in (tmp_path / "results/studies/mail/methods.md").read_text()
    assert main(["data", "split", *flags[:3], "--to", "splits"]) == 0
    texts = read_table(tmp_path / "splits/test.csv", "text")
    assert {int(text.partition(" w")[2]) for text in texts} == set(range(340, 400))
    assert main(["compare", *flags, "--folds", "3"]) == 2
    assert "later rows than it tests" in capsys.readouterr().err
