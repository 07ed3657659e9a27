"""The commands of the README and of docs/how-to.md, on small generated files and a tiny encoder."""

import random
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from gele_ray.cli.main import main
from gele_ray.encoders.known_encoders import DISTILBERT, E5, E5_BASE, MINILM, MPNET
from tests.cluster.harness import Machine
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
    labelled([positive, negative] * 120).write_csv("films.csv")
    labelled([positive, positive, positive, negative] * 30).write_ndjson("citations.jsonl")
    labelled([positive, negative, positive + negative] * 40).write_csv("emotions.csv")
    for name in (
        MINILM,
        E5,
        E5_BASE,
        MPNET,
        DISTILBERT,
        "answerdotai/ModernBERT-base",
    ):  # a folder comes before the Hub
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(encoder)


def commands(page=PAGE):
    for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        lines = block.replace("\\\n", "").splitlines()
        yield from (shlex.split(line, comments=True) for line in lines)


def served(serve, request):
    """Runs the page's server and its `curl`, on a port that is free."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    serve, request = ([word.replace("8000", port) for word in words] for words in (serve, request))
    with closing(Machine(Path.cwd())) as machine:
        machine.start(*serve)
        return subprocess.check_output([*request, "--noproxy", "*"], text=True)


def test_the_readmes_commands_print_its_table(tmp_path, tiny_bert, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_inputs(tiny_bert)
    readme, makefile = ((ROOT / name).read_text() for name in ("README.md", "Makefile"))
    for program, *arguments in commands(readme):
        if program == "make":  # `.ci/run` runs these, and `make test-install` the demo
            assert f"\n{arguments[0]}:" in makefile
        elif program == "curl":  # no test downloads data
            assert arguments[-1].endswith("/{train,test}.csv")
            for made, name in (("phones", "train"), ("restaurants", "test")):
                pl.read_csv(f"{made}.csv").rename({"label": "category"}).write_csv(f"{name}.csv")
        elif program != ".":
            assert (program, main([*arguments, *SMALL])) == ("gele-ray", 0)
    printed, (shown,) = capsys.readouterr().out, re.findall(r"```text\n(.*?)```", readme, re.DOTALL)
    beginnings = [line.split()[0] for line in shown.splitlines() if line.strip()]
    assert len(beginnings) > 8
    assert set(beginnings) <= {line.split()[0] for line in printed.splitlines() if line.strip()}


@pytest.mark.xdist_group("ray")
@pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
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
        if arguments[0] == "serve":
            serve = arguments[:-1]  # without the &
            continue
        if program == "curl":
            printed += served(serve, [program, *arguments])
            continue
        arguments = ["12s" if word == "3m" else word for word in arguments]
        trains = arguments[0] in ("compare", "sweep") and "--dry-run" not in arguments
        assert (program, main([*arguments, *SMALL * trains])) == ("gele-ray", 0), arguments
        printed += "".join(capsys.readouterr())
        if arguments[:2] == ["data", "split"]:
            test = pl.read_csv("splits/test.csv")
            test.select("example", predicted="label").write_csv("answers.csv")

    shown = ["phones: Use ", "without hidden", "micro-F1", "calibration error on test"]
    shown += ["NGRAM+adapted", '{"predictions":[{"predicted":', " that neither was trained on"]
    assert [words for words in shown if words not in printed or words not in PAGE] == []
    assert re.search(r"^LLM .* 100\.0", printed, re.MULTILINE)
    assert "NGRAM &" in printed and "MNB &" not in printed
    assert "gele-ray sweep ./phones_study.py --name=phones" in printed
    assert re.search(r"^(positive|negative) \([\d.]+%\)$", printed, re.MULTILINE)  # from explain
    assert "Of the timed rows that are left" in printed  # the LLM's speed is unknown
    labelled = pl.read_csv("labelled.csv")
    assert len(labelled) == 240 and (labelled["label"] == labelled["predicted"]).mean() > 0.7

    assert main(["sweep", "phones_study.py", "--name", "phones"]) == 0
    assert "Runs: 0 to train" in capsys.readouterr().err  # compare wrote the study that it ran

    reduced = ["--name", "short", "--models", "MNB", "--max-epochs", "3"]
    assert main(["compare", "phones.csv", *reduced, *SMALL]) == 0
    assert "sweep ./short_study.py --name=short --max-epochs=3" in capsys.readouterr().out
