"""`compare --time` against the tools that a user would pick instead, on the same splits and cores.

python -m benchmarks.peers WORK TRAIN... [--time 3m] [--tools gele-ray,fastText]

Each TRAIN is a file NAME_train.csv, with NAME_test.csv beside it. WORK keeps each peer's
environment, and every answer and time, so the command goes on where it stopped. Times are of whole
processes, from a cold feature cache, with the encoders already downloaded. The metric is the one
that `compare` would choose.

The peers train on the validation rows too, as their users would. So ours are the leader's answers
once it has done the same, which `compare` reports as its score "with validation". A leader that is
too slow for that answers as it was tested. The column "Our row" says which.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from joblib import cpu_count

from gele_ray import Study, run_study
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.encoders import known_encoders
from gele_ray.export.split_files import write_splits
from gele_ray.features.languages import Languages
from gele_ray.models import Predictions
from gele_ray.results.lookup import find_study, open_results
from gele_ray.results.recommendation import Refitted
from gele_ray.study.study import default_metric
from gele_ray.task.labels import label_names

OURS, TORCH = "gele-ray", "torch==2.13.0"
REQUIREMENTS = {
    "script": [TORCH, "sentence-transformers", "scikit-learn"],
    "AutoIntent": [TORCH, "autointent[sentence-transformers]"],
    "fastText": ["fasttext"],
    "SetFit": [TORCH, "setfit"],
}
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled", "DO_NOT_TRACK": "1"}
MARKS = {"better": " ↑", "worse": " ↓"}


def python_of(tool, work):
    """Makes the peer's environment, unless it is there."""
    home = work / "environments" / tool
    if not (home / "versions.txt").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        pip = [home / "bin/python", "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", *REQUIREMENTS[tool]], check=True)
        (home / "versions.txt").write_bytes(subprocess.check_output([*pip, "freeze"]))
    return home / "bin/python"


def timed(command, log):
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as file:
        places = {"GELE_RAY_CACHE": scratch, "XDG_CACHE_HOME": scratch, "HF_HOME": hub_home()}
        environment = os.environ | QUIET | places | {"OMP_NUM_THREADS": str(cpu_count())}
        began = time.perf_counter()
        subprocess.run(
            command, cwd=log.parent, env=environment, stdout=file, stderr=file, check=True
        )
        return time.perf_counter() - began


def hub_home():
    from huggingface_hub.constants import HF_HOME

    return HF_HOME


class LabelledSet:
    def __init__(self, train, work):
        self.name = train.name.removesuffix("_train.csv")
        self.train, self.test = train, train.with_name(f"{self.name}_test.csv")
        self.work, self.home = work, work / self.name
        self.dataset = labelled_texts(str(self.train), test=str(self.test))
        corpus = load_corpus(self.dataset, None, None, None)
        self.metric, self.rows = (
            default_metric([corpus.splits["train"]]),
            corpus.splits["test"].rows,
        )
        is_english = Languages.of(corpus).mostly_english
        english = [known_encoders.MINILM, known_encoders.E5]
        self.encoders = english if is_english else [known_encoders.MULTILINGUAL_MINILM]
        if not (self.home / "splits").exists():
            write_splits(corpus, self.home / "splits")

    def run(self, tool, limit):
        """Stores the tool's answers on test, and returns its record."""
        record, answers = self.home / f"{tool}.json", self.home / f"{tool}.csv"
        if not record.exists():
            log = self.home / f"{tool}.log"
            if tool == OURS:
                found = self._run_ours(limit, answers, log)
            else:
                script = Path(__file__).with_name(f"run_{tool.lower()}.py")
                given = [self.home / "splits", answers, self.metric, *self.encoders]
                found = {"seconds": timed([python_of(tool, self.work), script, *given], log)}
            record.write_text(json.dumps(found))
        return json.loads(record.read_text())

    def _run_ours(self, limit, answers, log):
        out = self.home / f"results-{time.time_ns()}"  # stored runs would cost no time
        compare = ["compare", self.train, "--test", self.test, "--time", limit, "--out", out]
        seconds = timed([sys.executable, "-m", "gele_ray.cli.main", *compare], log)
        results = find_study(open_results(out), None)
        (dataset,) = results.datasets
        leader = results.leader(dataset)
        refitted = Refitted.of(results, dataset, leader)
        test = (refitted.splits if refitted else results.pooled(dataset, leader, ["test"]))["test"]
        first_seed = label_names(test.predictions.predicted[0], test.predictions.classes)
        pl.DataFrame({"example": test.examples, "predicted": first_seed}).write_csv(answers)
        how = "with validation" if refitted else "as tested"
        return {"seconds": seconds, "leader": f"{leader}, {how}"}

    def line(self, records):
        """Scores every tool's answers as `--predictions` does, with a verdict against ours."""
        models = {tool: Predictions(str(self.home / f"{tool}.csv")) for tool in records}
        study = Study(datasets=[self.dataset], models=models, metric=self.metric)
        results = run_study(study, out=self.home / "verdicts", executor="serial")
        scores = dict(results.runs.select("model", "test_score").rows())
        words = dict(results.verdicts.select("model", "verdict").rows())
        cells = [
            f"{100 * scores[tool]:.1f}{MARKS.get(words.get(tool), '')} ({found['seconds']:.0f} s)"
            for tool, found in records.items()
        ]
        leader = records.get(OURS, {}).get("leader", "")
        return [self.name, self.metric, f"{self.rows:,}", leader, *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("train", type=Path, nargs="*")
    parser.add_argument("--time", default="3m")
    parser.add_argument("--tools", default=",".join([OURS, *REQUIREMENTS]))
    args = parser.parse_args()
    work, tools = args.work.absolute(), args.tools.split(",")
    for tool in filter(REQUIREMENTS.get, tools):
        python_of(tool, work)
    print(f"On {cpu_count()} core(s). ↑ is better and ↓ worse than {tools[0]}.")
    print(" | ".join(["", "Dataset", "Metric", "Test rows", "Our row", *tools, ""]).strip())
    for train in args.train:
        labelled = LabelledSet(train.absolute(), work)
        records = {tool: labelled.run(tool, args.time) for tool in tools}
        print(" | ".join(["", *labelled.line(records), ""]).strip(), flush=True)


if __name__ == "__main__":
    main()
