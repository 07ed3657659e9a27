"""Each page's examples run in their order, and print what the page shows, in its form.

`make test` runs them on small generated files and a tiny encoder, without Ray. `make test-manual`
runs them as printed, on the real data and encoders. Neither downloads the data.
"""

import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from gele_ray.cli.main import main
from gele_ray.encoders.known_encoders import DISTILBERT, E5, E5_BASE, MINILM, MPNET
from gele_ray.study.options import Options
from tests.cluster.harness import Machine
from tests.manual import downloads
from tests.manual.pages import PAGES, blocks, command_lines, missing_lines
from tests.support import ROOT

WITH_EXAMPLES = [page for page in PAGES if blocks(page, "sh") and page != "docs/README.md"]


class Reader:
    """Follows a page as its reader would, with each command in a process of its own."""

    def __init__(self, files, monkeypatch, capsys):
        self.files, self.monkeypatch, self.capsys = files, monkeypatch, capsys
        self.server, self.log = None, Path("printed.txt").absolute()  # to renew a page from
        Path("examples").symlink_to(ROOT / "examples")
        monkeypatch.setattr("urllib.request.urlretrieve", self.download)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])

    def download(self, url, to):
        Path(to).write_bytes(self.files[url.rpartition("/")[2]])
        return to, None

    def follow(self, page):
        """Returns the lines that it shows, and that its examples did not print."""
        opening = blocks("docs/README.md", "sh") if "recipes" in page else []
        printed, missing = "", []
        for language, block in [*opening, *blocks(page)]:
            if language == "sh":
                lines = command_lines(block.replace("8000", self.port))
                printed = "".join(self.command(*shlex.split(line)) or "" for line in lines)
            elif language == "python" and (name := re.match(r"# (\S+\.py)\n", block)):
                Path(name[1]).write_text(block)
            elif language == "python":
                Path("snippet.py").write_text(block)
                printed = self.python("snippet.py")
            elif language == "text":
                missing += missing_lines(block, printed)
            elif language == "csv":  # whose other lines quote the data
                missing += missing_lines(block.splitlines()[0], printed)
            if language in ("sh", "python"):
                with self.log.open("a", encoding="utf-8") as log:
                    log.write(f">>> {block}{printed}\n")
        return missing

    def command(self, program, *arguments):
        if program == "make":  # `.ci/run` runs it
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "cd":
            self.monkeypatch.chdir(*arguments)
        elif program == "python":  # here, as its downloads are replaced
            runpy.run_path(*arguments, run_name="__main__")
            return self.capsys.readouterr().out
        elif program == "curl" and arguments[-1].endswith("/{train,test}.csv"):
            for name in ("train.csv", "test.csv"):
                self.download(name, name)
        elif program == "curl":
            return self.output(program, *arguments, "--noproxy", "*") + "\n"
        elif program == "kill":
            self.server.close()
        elif arguments[-1] == "&":
            self.server = Machine(Path.cwd())
            self.server.start(*arguments[:-1])
        elif program == "gele-ray":
            return self.gele_ray(*arguments)
        elif program != ".":
            return self.output(program, *arguments)

    def output(self, *words):
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def gele_ray(self, *arguments):
        return self.output(sys.executable, "-m", "gele_ray.cli.main", *arguments)

    def python(self, file):
        return self.output(sys.executable, file)

    def close(self):
        if self.server:
            self.server.close()


class QuickReader(Reader):
    """Runs the commands in this process, and with a smaller budget."""

    def gele_ray(self, *arguments):
        arguments = ["6s" if word == "2m" else word for word in arguments]
        if arguments[0] in ("compare", "sweep") and "table5" not in arguments:
            trials = 2 if "ablation.py" in arguments else 0
            arguments += ["--executor", "serial", "--trials", str(trials)]
        elif arguments[-2:] == ["--address", "local"]:  # tests/cluster has that, on Ray
            del arguments[-2:]
        assert main(arguments) == 0, arguments
        out, err = self.capsys.readouterr()
        return err + out

    def python(self, file):
        usual = Options.from_keywords
        with self.monkeypatch.context() as patch:
            small = {"executor": "serial", "trials": 0}
            patch.setattr(Options, "from_keywords", lambda given: replace(usual(given), **small))
            runpy.run_path(str(Path(file).resolve()), run_name="__main__")
        return self.capsys.readouterr().out


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    if not shutil.which("curl"):
        pytest.skip("no curl")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("in_an_empty_folder", "no_figures")
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_a_page_runs_on_small_data(page, tiny_bert, monkeypatch, capsys):
    for folder in (Path(), Path("example-data")):  # a folder comes before the Hub
        for name in (MINILM, E5, E5_BASE, MPNET, DISTILBERT):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(tiny_bert)
    with closing(QuickReader(downloads.generated(), monkeypatch, capsys)) as reader:
        assert reader.follow(page) == []


@pytest.mark.hub
@pytest.mark.usefixtures("in_an_empty_folder")
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_a_page_runs_as_printed(page, real_data, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.setenv("GELE_RAY_CACHE", str(tmp_path_factory.getbasetemp() / "shared-cache"))
    with closing(Reader(downloads.real(real_data), monkeypatch, capsys)) as reader:
        assert reader.follow(page) == []
