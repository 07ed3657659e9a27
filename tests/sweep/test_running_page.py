"""The report's page while a sweep runs."""

import re
import shutil
import signal
from contextlib import closing
from dataclasses import replace

import pytest

from gele_ray.report.page.build import HEAD_MARK, STATUS_MARK, with_status
from gele_ray.store.sweeps import SweepStatus
from tests.cluster.harness import Machine, until

pytestmark = pytest.mark.xdist_group("ray")

STUDY = """
import time
from pathlib import Path
from gele_ray import Study
from gele_ray.models import NaiveBayes, from_torch
from tests.custom_models import Mean
from tests.support import numbered

class Held(Mean):
    def forward(self, ids):
        while not Path({release!r}).exists():
            time.sleep(0.1)
        return super().forward(ids)

study = Study(
    datasets=[numbered(40)],
    models={{"<b>quick</b>": NaiveBayes(), "held": from_torch(Held, max_epochs=1)}},
    seeds=1,
)
"""
RUNNING = SweepStatus(
    id="1", study="s", state="running", message="", started=0, updated=0, done=3, waiting=7
)


@pytest.fixture
def machine(tmp_path):
    with closing(Machine(tmp_path)) as made:
        (tmp_path / "slow.py").write_text(STUDY.format(release=str(tmp_path / "release")))
        made.page = tmp_path / "results/studies/slow/report.html"
        yield made


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
@pytest.mark.parametrize("executor", ["serial", pytest.param("ray", marks=pytest.mark.cluster)])
def test_an_open_page_follows_a_sweep_to_its_final_report(machine, executor):
    from playwright.sync_api import expect, sync_playwright

    sweep = machine.start("sweep", "slow.py", "--executor", executor, "--cpus-per-trial", "0.5")
    until(lambda: "The report so far" in sweep.err or sweep.process.poll() is not None)
    assert "results/studies/slow/report.html" in sweep.err
    expect.set_options(timeout=200_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, problems = browser.new_page(), []
        for event in ("console", "pageerror"):
            page.on(event, lambda found: problems.append(found))
        page.goto(machine.page.as_uri())  # the only time that the test loads it
        status = page.locator("#status")
        expect(status).to_contain_text("Partial: the sweep is running.")
        expect(page.locator("#scores")).to_contain_text(re.compile(r"<b>quick</b>\s+100\.0"))
        expect(status).to_contain_text(re.compile(r"1 of 2 runs are done\. .*left"))
        if executor == "ray":
            dashboard, token = re.search(r"dashboard: (\S+) .* is (\w+)", sweep.err).groups()
            link = status.get_by_role("link", name="Ray dashboard")
            expect(link).to_have_attribute("href", dashboard)
            assert token not in machine.page.read_text()

        (machine.folder / "release").touch()
        expect(page).to_have_title("slow: report")
        expect(page.locator("#status, meta[http-equiv=refresh]")).to_have_count(0)
        expect(page.locator("#answer")).to_contain_text(re.compile(r"held\s+\d"))
        expect(page.locator("img").first).to_be_attached()
        assert problems == []
    sweep.ends_with(0)


def test_the_page_of_a_stopped_sweep_says_so_and_stands_still(machine):
    sweep = machine.start("sweep", "slow.py", "--executor", "serial")
    until(lambda: "is done" in sweep.err or sweep.process.poll() is not None)
    sweep.process.send_signal(signal.SIGTERM)
    sweep.ends_with(130)
    page = machine.page.read_text()
    assert "the sweep was cut short</b> after 1 of 2 runs" in page
    assert 'http-equiv="refresh"' not in page and "Ray dashboard" not in page
    assert re.search(r"quick&lt;/b&gt;</td>\s*<td[^>]*>\s*<b>100\.0", page)


@pytest.mark.parametrize(
    ("estimate", "until_limit", "said"),
    [
        (None, None, "not known yet"),
        (120, None, "About 2"),
        (120, 3000, "About 2"),
        (120, 30, "At most 30 s left"),
        (None, 30, "At most 30 s left"),
    ],
)
def test_the_time_left_is_the_estimate_or_the_limit(estimate, until_limit, said):
    status = replace(RUNNING, seconds_left=estimate)
    page = with_status(HEAD_MARK + STATUS_MARK, status, until_limit, None)
    assert said in page and "3 of 10 runs" in page
