"""Commands work under an ASCII locale, whatever the script of their arguments and files."""

import polars as pl

from tests.support import ROOT, python

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
PROGRAM = r"""
import pyarrow as pa
from gele_ray.common import cache
from gele_ray.store.folder import Folder
Folder("results").write("\xe9/a", b"1")
cache.table("a.arrow", lambda: pa.table({"a": [1]}))
"""


def test_names_of_files_and_columns_are_read_as_they_were_typed(tmp_path):
    (tmp_path / "größe.csv").write_text("id,题目\n1,très bien\n", encoding="utf-8")
    model = ROOT / "tests/released/format-1/LSVM"
    command = ["predict", model, "größe.csv", "--text", "题目", "--out", "结果.parquet"]
    done = python("-m", "gele_ray.cli.main", *command, cwd=tmp_path, **ASCII)
    assert done.stdout == "Wrote 1 row to 结果.parquet.\n", done.stderr
    assert pl.read_parquet(tmp_path / "结果.parquet")["题目"].to_list() == ["très bien"]


def test_a_program_can_keep_its_results_and_cache_in_a_folder_of_any_name(tmp_path):
    (home := tmp_path / "jürgen").mkdir()
    done = python("-c", PROGRAM, cwd=home, GELE_RAY_CACHE=str(home / "cache"), **ASCII)
    assert done.returncode == 0 and (home / "results/é/a").read_text() == "1", done.stderr
