"""Downloads, against a server on loopback."""

import hashlib
import io
import random
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from gele_ray import InputError
from gele_ray.data import benchmark, catalogue, download
from gele_ray.data.corpus import load_corpus
from gele_ray.data.download import Origin

RNG = random.Random(0)
CSV = "".join(f'"{i % 5 + 1}","review {RNG.random()}"\n' for i in range(100)).encode()


def archive(names=("any/train.csv", "../../test.csv", "../readme.txt")):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(CSV)
            tar.addfile(member, io.BytesIO(CSV))
    return out.getvalue()


ARCHIVE = archive()
CHECKSUM = f"sha256:{hashlib.sha256(ARCHIVE).hexdigest()}"


@pytest.fixture
def serve(monkeypatch):
    """Makes a loopback server the origin of yelp_full."""
    reply = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply["requests"] += 1
            self.send_response(503 if reply["requests"] <= reply["busy"] else reply["status"])
            self.send_header("Content-Length", reply["length"])
            self.end_headers()
            self.wfile.write(reply["body"])

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))

    def point_at(
        body, checksum=CHECKSUM, status=200, length=None, of_files=None, busy=0, name="yelp.tgz"
    ):
        reply.update(body=body, status=status, length=length or len(body), busy=busy, requests=0)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        origin = Origin(url, dict.fromkeys(["train.csv", "test.csv"], of_files), 1, checksum)
        monkeypatch.setitem(catalogue.ORIGINS, "yelp_review_full_csv", [origin])
        return benchmark("yelp_full").downloads(None)[0]

    yield point_at
    server.shutdown()
    server.server_close()


def kept(cache):
    return sorted(
        path.name
        for path in (cache / "downloads").rglob("*")
        if path.is_file() and path.suffix != ".json"
    )


def test_a_download_is_unpacked_read_and_not_fetched_again(serve, private_cache):
    serve(ARCHIVE).fetch()
    assert kept(private_cache) == ["test.csv", "train.csv"]
    assert benchmark("yelp_full").downloads(None) == []
    assert load_corpus(benchmark("yelp_full"), None, None, None).splits["test"].rows == 100


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"body": b"\n<!DOCTYPE html><p>Quota exceeded"}, "an HTML page"),
        ({"body": ARCHIVE[:-200]}, "does not match the known hash"),
        ({"body": ARCHIVE[:-200], "checksum": None}, "cut short or damaged"),
        ({"body": ARCHIVE[:-4], "checksum": None}, "cut short or damaged"),
        ({"body": ARCHIVE[:-200], "length": len(ARCHIVE)}, "IncompleteRead"),
        (
            {"body": ARCHIVE, "checksum": None, "of_files": "md5:0"},
            "train.csv does not match its published checksum",
        ),
        ({"body": archive(["train.csv"]), "checksum": None}, "holds no test.csv"),
        ({"body": b"", "status": 404}, "404"),
    ],
)
def test_a_bad_download_is_refused_and_not_cached(serve, private_cache, reply, reason):
    with pytest.raises(InputError, match=f"{reason}.*DIR/yelp_review_full_csv and pass --data"):
        serve(**reply).fetch()
    assert kept(private_cache) == []
    serve(ARCHIVE).fetch()
    assert len(kept(private_cache)) == 2


def test_a_busy_server_is_asked_again(serve, private_cache):
    with pytest.raises(InputError, match="503"):
        serve(ARCHIVE, busy=download.RETRIES + 1).fetch()
    serve(ARCHIVE, busy=download.RETRIES).fetch()
    assert kept(private_cache) == ["test.csv", "train.csv"]


def test_a_zip_gives_only_the_wanted_files_and_is_checked_by_its_crcs(serve, private_cache):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as zipped:
        for name in ("data/yelp/train.csv", "../test.csv", "data/other.csv"):
            zipped.writestr(name, CSV)
    with pytest.raises(InputError, match="damaged"):
        serve(out.getvalue().replace(b"review", b"REVIEW", 1), None, name="yelp.zip").fetch()
    assert kept(private_cache) == []
    (wanted := serve(out.getvalue(), None, name="yelp.zip")).fetch()
    assert kept(private_cache) == ["test.csv", "train.csv"]
    assert (wanted.folder / "test.csv").read_bytes() == CSV


def test_an_archive_that_unpacks_past_the_limit_is_refused(serve, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="more than 100 bytes"):
        serve(ARCHIVE).fetch()


def test_every_published_download_has_a_checksum():
    for dataset in catalogue.ZHANG_SETS:
        for wanted in dataset.downloads(None):
            assert wanted.archive_checksum or all(wanted.files.values())


@pytest.mark.parametrize("with_a_data_folder", [False, True])
def test_a_download_that_is_damaged_later_is_fetched_again(serve, tmp_path, with_a_data_folder):
    folder, dataset = tmp_path if with_a_data_folder else None, benchmark("yelp_full")
    (wanted := serve(ARCHIVE)).fetch()
    assert dataset.downloads(folder) == []
    (wanted.folder / "test.csv").write_bytes(CSV.replace(b'"1"', b'"2"', 1))
    (again,) = dataset.downloads(folder)
    again.fetch()
    assert (wanted.folder / "test.csv").read_bytes() == CSV
