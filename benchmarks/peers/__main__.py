"""`compare --time` against the tools that a user would pick instead, on the same rows, cores and
time.

python -m benchmarks.peers WORK TRAIN... [--time 3m] [--tools gele-ray,fastText]
    [--pair A,B | --columns A,B,... | --ordered LOW,...,HIGH]

Each TRAIN is a file NAME_train.csv, with NAME_test.csv beside it. WORK keeps each peer's
environment, and every answer and time, so the command goes on where it stopped. The section
"Other tools" of benchmarks/README.md has the method.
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
from gele_ray.common.time_limit import TimeLimit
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
    "AutoGluon": [TORCH, "autogluon.multimodal", "autogluon.tabular[lightgbm,catboost,xgboost]"],
    "SetFit": [TORCH, "setfit"],
    "fastText": ["fasttext"],
}
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled", "DO_NOT_TRACK": "1"}
DATA_FLAGS = ("pair", "columns", "ordered")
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
    def __init__(self, train, work, limit, flags):
        self.name = train.name.removesuffix("_train.csv")
        self.train, self.test = train, train.with_name(f"{self.name}_test.csv")
        self.work, self.home = work, work / self.name / limit
        self.limit, self.flags = limit, flags
        lists = {flag: value.split(",") for flag, value in flags.items()}
        self.dataset = labelled_texts(str(self.train), test=str(self.test), **lists)
        corpus = load_corpus(self.dataset, None, None, None)
        self.metric = default_metric([corpus.splits["train"]])
        self.n_test = corpus.splits["test"].rows
        if not (self.home / "splits").exists():
            write_splits(corpus, self.home / "splits")
        is_english = Languages.of(corpus).mostly_english
        english = [known_encoders.MINILM, known_encoders.E5]
        columns = pl.read_csv(self.home / "splits/train.csv", infer_schema_length=None).select(
            lists.get("columns", [])
        )
        self.job = {
            "splits": str(self.home / "splits"),
            "metric": self.metric,
            "seconds": TimeLimit.of(limit).seconds,
            "encoders": english if is_english else [known_encoders.MULTILINGUAL_MINILM],
            "texts": lists.get("pair", ["text"]),
            "columns": columns.columns,
            "numbers": [name for name, kind in columns.schema.items() if kind.is_numeric()],
            "order": lists.get("ordered"),
        }

    def run(self, tool):
        """Stores the tool's answers on test, and returns its record."""
        record, answers = self.home / f"{tool}.json", self.home / f"{tool}.csv"
        if not record.exists():
            log = self.home / f"{tool}.log"
            if tool == OURS:
                found = self._run_ours(answers, log)
            else:
                python, job = python_of(tool, self.work), self.home / "job.json"
                script = Path(__file__).with_name(f"run_{tool.lower()}.py")
                job.write_text(json.dumps(self.job | {"began": time.time()}))
                found = {"seconds": timed([python, script, job, answers], log)}
            record.write_text(json.dumps(found))
        return json.loads(record.read_text())

    def _run_ours(self, answers, log):
        out = self.home / f"results-{time.time_ns()}"  # stored runs would cost no time
        compare = ["compare", self.train, "--test", self.test, "--time", self.limit, "--out", out]
        compare += [f"--{flag}={value}" for flag, value in self.flags.items()]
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
        for tool, found in records.items():
            (self.home / f"{tool}.json").write_text(json.dumps(found | {"score": scores[tool]}))
        leader = records.get(OURS, {}).get("leader", "")
        return [self.name, self.metric, f"{self.n_test:,}", leader, *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("train", type=Path, nargs="*")
    parser.add_argument("--time", default="3m")
    parser.add_argument("--tools", default=",".join([OURS, *REQUIREMENTS]))
    for flag in DATA_FLAGS:
        parser.add_argument(f"--{flag}")
    args = parser.parse_args()
    flags = {flag: getattr(args, flag) for flag in DATA_FLAGS if getattr(args, flag)}
    work, tools = args.work.absolute(), args.tools.split(",")
    for tool in filter(REQUIREMENTS.get, tools):
        python_of(tool, work)
    print(f"On {cpu_count()} core(s). ↑ is better and ↓ worse than {tools[0]}.")
    print(" | ".join(["", "Dataset", "Metric", "Test rows", "Our model", *tools, ""]).strip())
    for train in args.train:
        labelled = LabelledSet(train.absolute(), work, args.time, flags)
        records = {tool: labelled.run(tool) for tool in tools}
        print(" | ".join(["", *labelled.line(records), ""]).strip(), flush=True)


if __name__ == "__main__":
    main()
