"""The commands of docs/how-to.md, on small generated files and a tiny encoder."""

import random
import re
import shlex
from pathlib import Path

import polars as pl

from gele_ray.cli.main import main
from gele_ray.models.known_encoders import E5, MINILM
from tests.support import ROOT
from tests.tiny import BAD, FILLER, GOOD

PAGE = (ROOT / "docs/how-to.md").read_text()
SMALL = ["--executor", "serial", "--trials", "2", "--seeds", "3"]
CUES = {"positive": GOOD, "negative": BAD}


def write_inputs(encoder):
    rng = random.Random(1)

    def labelled(label_sets):
        words = [[rng.choice(CUES[label]) for label in own] for own in label_sets]
        texts = [" ".join(rng.sample(FILLER, 4) + cues) for cues in words]
        return pl.DataFrame({"text": texts, "label": list(map(",".join, label_sets))})

    positive, negative = ["positive"], ["negative"]
    labelled([positive, negative] * 140).write_csv("phones.csv")
    labelled([positive, negative] * 20).write_csv("restaurants.csv")
    labelled([positive, positive, positive, negative] * 30).write_ndjson("citations.jsonl")
    labelled([positive, negative, positive + negative] * 40).write_csv("emotions.csv")
    for name in (MINILM, E5, "answerdotai/ModernBERT-base"):  # a folder comes before the Hub
        Path(name).parent.mkdir()
        Path(name).symlink_to(encoder)


def commands():
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL):
        yield from map(shlex.split, block.replace("\\\n", "").splitlines())


def test_every_command_runs_and_prints_what_the_page_shows(
    tmp_path, tiny_bert, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_inputs(tiny_bert)
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(source)

    printed = ""
    for program, *arguments in commands():
        if program == "cat":
            printed += Path(*arguments).read_text()
            continue
        trains = arguments[0] in ("compare", "sweep") and "--dry-run" not in arguments
        assert (program, main([*arguments, *SMALL * trains])) == ("gele-ray", 0), arguments
        printed += "".join(capsys.readouterr())
        if arguments[:2] == ["data", "split"]:
            test = pl.read_csv("splits/test.csv")
            test.select("example", predicted="label").write_csv("answers.csv")

    shown = ["phones: Use ", "without hidden", "5 folds", "micro-F1", r"\toprule", "temperature"]
    shown += ["NGRAM+adapted"]
    assert [words for words in shown if words not in printed or words not in PAGE] == []
    assert re.search(r"^LLM .* 100\.0", printed, re.MULTILINE)
    assert "MNB &" in printed and "gele-ray sweep ./phones_study.py --name=phones" in printed
    assert re.search(r"^(positive|negative) \([\d.]+%\)$", printed, re.MULTILINE)  # from explain
    assert "Of the timed rows that are left" in printed  # the LLM's speed is unknown
    labelled = pl.read_csv("labelled.csv")
    assert len(labelled) == 40 and (labelled["label"] == labelled["predicted"]).mean() > 0.7

    assert main(["sweep", "phones_study.py", "--name", "phones"]) == 0
    assert "Runs: 0 to train" in capsys.readouterr().err  # compare wrote the study that it ran

    reduced = ["--name", "short", "--models", "MNB", "--max-epochs", "3"]
    assert main(["compare", "phones.csv", *reduced, *SMALL]) == 0
    assert "sweep ./short_study.py --name=short --max-epochs=3" in capsys.readouterr().out
