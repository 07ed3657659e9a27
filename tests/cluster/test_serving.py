"""`gele-ray serve` and `serve deploy`: the HTTP interface by itself, and then on a real Ray."""

import asyncio
import ipaddress
import json
import pickle
import re
import secrets
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import yaml
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate
from pyarrow import fs

from gele_ray import InputError, Row, load_model
from gele_ray.cli.main import main
from gele_ray.cluster.serving import api
from gele_ray.cluster.serving.access import TOKEN_VARIABLE, Access
from gele_ray.export.predictor import Answer, Predictor
from gele_ray.inference.export import Export
from gele_ray.models import NaiveBayes
from gele_ray.serve import application
from tests.cluster.exports import TEXTS, assert_as_local, call, exported
from tests.cluster.harness import kill, until
from tests.support import ROOT
from tests.tiny import reviews

pytestmark = pytest.mark.xdist_group("ray")

CHAT = [
    {"role": "user", "content": "late"},
    {"role": "assistant", "content": "delivery"},
    {"role": "user", "content": "very"},
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["text", "texts", ""]), inner),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def client(blend):
    predictor = Predictor.of(export := Export.open(blend, trust_code=False))

    async def answer(texts):
        return predictor.answers(texts)

    return TestClient(api.api_of(export, answer))


def test_texts_and_rows_get_the_answers_of_predict(client, blend):
    for texts in (TEXTS, [{"id": n, "text": text} for n, text in enumerate(TEXTS)]):
        found = client.post("/predict", json={"texts": texts}).json()["predictions"]
        assert_as_local(found, blend)
        assert {tuple(record) for record in found} == {Answer._fields}
        assert {record["predicted"] for record in found} == {*load_model(blend).classes, None}
    assert client.post("/predict", json={"texts": []}).json() == {"predictions": []}


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ('{"texts": ["a"', 422, "JSON decode error"),
        ('{"text": "a"}', 422, "texts: Field required"),
        ('{"texts": "a"}', 422, "should be a valid list"),
        ('{"texts": ["a"], "top": 3}', 422, "top: Extra inputs"),
        ('{"texts": ["a", 7]}', 422, "Text 2 must be a string"),
        ('{"texts": [{"text": "a"}, "b"]}', 422, "Text 2 must be an object"),
        ('{"texts": [{"x": "so good", "y": "so bad"}]}', 422, "The model reads 'text'"),
        ('{"texts": [' + '"a",' * 1000 + '"a"]}', 413, "1,001 texts are over the limit of 1,000"),
        ('{"texts": ["' + "a" * 1_000_001 + '"]}', 422, "over 1,000,000 characters"),
        ('{"texts": ["' + "a" * (8 << 20) + '"]}', 413, "Too Large"),
    ],
    ids=range(10),
)
def test_bad_input_is_refused_with_its_cause(client, content, status, cause):
    found = client.post("/predict", content=content, headers={"Content-Type": "application/json"})
    assert found.status_code == status and cause in found.text and len(found.text) < 400


@settings(max_examples=150)
@given(JSON | st.builds(dict, texts=st.lists(JSON, max_size=3)))
def test_no_json_is_a_fault_of_the_server(client, body):
    headers = {"Content-Type": "application/json"}
    found = client.post("/predict", content=json.dumps(body), headers=headers)
    assert found.status_code in (200, 422)
    if found.status_code == 200:
        assert len(found.json()["predictions"]) == len(body["texts"])


def echoing(blend, columns=("text",), **options):
    """A client of a model that answers each text with itself."""
    export = Export.open(blend, trust_code=False)

    async def answer(texts):
        return list(map(Answer, texts))

    export = replace(export, about=export.about | {"text_columns": list(columns)})
    return TestClient(api.api_of(export, answer, **options))


def read_by(client, *items):
    """Returns the texts that the model gets for these pieces of JSON, or the refusal."""
    content = '{"texts": [' + ",".join(items) + "]}"
    found = client.post("/predict", content=content, headers={"Content-Type": "application/json"})
    if found.status_code != 200:
        return f"{found.status_code} {found.json()['detail']}"
    return [prediction["predicted"] for prediction in found.json()["predictions"]]


def test_fields_that_the_model_does_not_read_may_hold_anything(blend):
    ids = ["7", '"T-7"', "9" * 5000, "1e999", "{}", '[1, "a"]', r'"\ud800"', "[" * 500 + "]" * 500]
    rows = [f'{{"id": {value}, "text": "row {n}", "\\udc00": 1}}' for n, value in enumerate(ids)]
    assert read_by(echoing(blend), *rows) == [f"row {n}" for n in range(len(ids))]
    endless = '{"text": "a", "id": ' + "[" * 1_000_000 + "]" * 1_000_000 + "}"
    assert read_by(echoing(blend), endless).startswith("422 The JSON is nested too deeply")


@pytest.mark.parametrize(
    ("columns", "row", "read"),
    [
        (["subject", "body"], {"body": "late", "Subject ": "Order"}, "Order late"),
        (["subject", "body"], {"subject": 12, "body": ["is", "late"]}, "12 is late"),
        (["subject", "body"], {"subject": None, "body": "late", "text": "other"}, "late"),
        (["subject", "body"], {"text": "joined"}, "joined"),
        (["subject,body"], {"subject": "Order", "body": "late"}, "Order late"),
        (["mail.body"], {"mail": {"body": "late", "to": [{}]}}, "late"),
        (["mail.body", "to"], {"mail": {"body": None}, "to": "us"}, "us"),
        (["chat.user.content"], {"chat": CHAT}, "late very"),
        (["chat.user.content"], {"chat": CHAT[1:2]}, "422 .* has no 'chat.user.content'"),
        (["column_2"], {"column_1": "p", "column_2": "late"}, "late"),
        ([], {"id": "a b", "text": "late"}, "late"),
        (["subject", "body"], {"subject": "Order", "text": "late"}, "422 .* has no 'body'"),
        (["body"], {"note": "words that are not the body"}, "422 .* has no 'body'"),
        (["body"], {}, "422 .* has no 'body'"),
        (["body"], {"Body": "one", "BODY": "another"}, "422 .* 2 fields that could be 'body'"),
        (["body"], {"body": {"label": "p"}}, "422 .* 'body' must be a string"),
    ],
)
def test_an_object_is_read_the_same_alone_and_beside_a_whole_one(blend, columns, row, read):
    client, row = echoing(blend, columns), json.dumps(row)
    whole = json.dumps(dict.fromkeys(",".join(columns or ["text"]).split(","), "whole"))
    for items, place in (([row], 0), ([whole, row], 1), ([row, whole], 0)):
        found = read_by(client, *items)
        assert re.match(read, found) if read.startswith("422") else found[place] == read


def test_json_that_a_web_page_could_send_unasked_is_refused(client):
    found = client.post("/predict", content='{"texts": []}', headers={"Content-Type": "text/plain"})
    assert found.status_code == 422 and "application/json" in found.text


@pytest.mark.parametrize(
    ("classes", "kind"), [([0, 10], "integer"), ([0.5, 1.0], "number"), ([False, True], "boolean")]
)
def test_labels_keep_their_type(blend, classes, kind):
    async def answer(texts):
        return list(map(Answer, classes))

    export, label_type = Export.open(blend, False), {"number": "decimal"}.get(kind, kind)
    export.about.update(classes=list(map(str, classes)), label_type=label_type)
    client = TestClient(api.api_of(export, answer))
    found = client.post("/predict", json={"texts": ["a", "b"]}).json()["predictions"]
    assert repr([record["predicted"] for record in found]) == repr(classes)
    assert repr(client.get("/health").json()["classes"]) == repr(classes)
    described = client.get("/openapi.json").json()["components"]["schemas"]["Prediction"]
    assert described["properties"]["predicted"]["anyOf"][0] == {"type": kind}


def test_with_a_token_only_its_bearer_is_answered(blend, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token := secrets.token_hex(16))
    client = echoing(blend, access=(access := Access.of(None, False)))
    assert token.encode() not in pickle.dumps(access)
    for header in ("", "Bearer", f"Bearer {token[:-1]}", f"Basic {token}", token, "Bearer \xe9"):
        headers = {"Authorization": header.encode()}
        refused = client.post("/predict", content="{not even JSON", headers=headers)
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert client.get("/health", headers=headers).json() == {"status": "ok"}
    validate(described := client.get("/openapi.json").json())
    assert described["paths"]["/predict"]["post"]["security"] == [{"HTTPBearer": []}]
    client.headers["Authorization"] = f"bearer {token}"
    assert read_by(client, '"a"') == ["a"] and client.get("/health").json()["model"] == "Blend"


@pytest.mark.parametrize(
    ("flags", "token", "said"),
    [
        (["--host=0.0.0.0"], None, "needs a token"),
        (["--host=::"], None, "needs a token"),
        (["--host="], None, "needs a token"),
        (["--host=192.0.2.7"], None, "needs a token"),
        (["--host=127.0.0.1.example.org"], None, "needs a token"),
        (["--host=0.0.0.0"], "", "16 or more"),
        ([], "hunter2", "16 or more"),
        (["--token-file=hunter2"], None, "Cannot read the token file"),
        (["--no-token"], "hunter2" * 3, "both waived and given"),
        (["--host=0.0.0.0"], "hunter2" * 3, "goes on"),
        (["--host=0.0.0.0", "--token-file=token"], None, "goes on"),
        (["--host=0.0.0.0", "--no-token"], None, "goes on"),
        (["--host=localhost"], None, "goes on"),
        (["--host=::1"], None, "goes on"),
    ],
)
def test_a_host_beyond_loopback_needs_a_token(flags, token, said, tmp_path, monkeypatch, capsys):
    def stop(embedded):  # long before anything listens
        raise InputError("goes on")

    monkeypatch.setattr("gele_ray.cluster.ray_settings.prepare", stop)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "token").write_text("hunter2" * 3 + "\n")
    if token is not None:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
    assert main(["serve", "no-export", *flags]) == 2
    assert said in (printed := capsys.readouterr().err) and "hunter2" not in printed


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's own, as it is imported
def test_a_clusters_replica_needs_a_token_beyond_loopback(tmp_path, monkeypatch):
    from gele_ray.cluster.serving import replica

    def start(**arguments):
        replica.Classifier(*application({"export": "unread", **arguments}))

    def stop():
        raise InputError("goes on")

    monkeypatch.setattr(replica, "DEPLOYMENT", SimpleNamespace(bind=lambda *given: given))
    monkeypatch.setattr(replica, "serve_host", lambda: "0.0.0.0")
    monkeypatch.setattr(replica, "keep_replica_on_its_nodes_address", stop)
    (file := tmp_path / "token").write_text(secrets.token_hex(16))
    for arguments in ({}, {"no_token": "false"}):
        with pytest.raises(InputError, match="needs a token"):
            start(**arguments)
    for arguments in ({"no_token": True}, {"token_file": str(file)}):
        with pytest.raises(InputError, match="goes on"):
            start(**arguments)


def test_it_describes_itself(client):
    validate(described := client.get("/openapi.json").json())
    assert list(described["components"]["schemas"]["Prediction"]["properties"]) == [*Answer._fields]
    assert "swagger-ui" in client.get("/").text
    assert client.get("/health").json().items() >= {"status": "ok", "model": "Blend"}.items()


def test_an_overloaded_model_refuses_more_and_recovers(blend):
    async def scenario():
        freed, waiting = asyncio.Event(), asyncio.Queue()

        async def answer(texts):
            waiting.put_nowait(texts)
            await freed.wait()
            return [Answer("p")] * len(texts)

        transport = httpx2.ASGITransport(api.api_of(Export.open(blend, False), answer))
        async with httpx2.AsyncClient(transport=transport, base_url="http://test") as session:

            def post(count):
                return session.post("/predict", json={"texts": ["a"] * count})

            taken = [asyncio.create_task(post(1000)) for _ in range(4)]
            for _ in taken:
                await waiting.get()
            refused, health = await post(1), await session.get("/health")
            freed.set()
            return refused, health, [*await asyncio.gather(*taken), await post(1)]

    refused, health, answered = asyncio.run(scenario())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [response.status_code for response in (health, *answered)] == [200] * 6


def test_what_cannot_be_served_is_refused_before_ray_starts(blend, laptop, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = laptop.run("serve", blend, "--port", taken.getsockname()[1], status=2)
    assert "Cannot listen on 127.0.0.1" in busy.err and "dashboard" not in busy.err
    crowded = laptop.run("serve", blend, "--port", 0, "--replicas", 5000, status=2)
    assert "5,000 replicas with 1 CPU each cannot run" in crowded.err
    with pytest.raises(InputError, match="Did you mean 'export'"):
        application({"exprot": "model"})
    monkeypatch.setattr("gele_ray.common.errors.find_spec", lambda name: None)
    assert main(["serve", str(blend)]) == 2
    assert "needs the extra 'serve'" in capsys.readouterr().err


def no_secrets(text):
    if "slowly" in text:
        time.sleep(0.01)
    if "secret" in text:
        raise ValueError("refused")
    return text


def test_a_real_server_batches_stays_on_loopback_and_ends_on_sigterm(laptop, tmp_path):
    row = Row(NaiveBayes(), preprocess=no_secrets)
    home = exported(tmp_path, reviews(400, 0), {"MNB": row})["MNB"]
    token = secrets.token_hex(16)
    server = laptop.start("serve", home, "--port", 0, "--trust-code", **{TOKEN_VARIABLE: token})
    until(lambda: server.out or server.process.poll() is not None)
    assert server.out.startswith("Serving MNB at http://127.0.0.1:"), server.err
    url = server.out.split()[-1]

    assert call(url, {"texts": ["a"]})[0] == 401
    with ThreadPoolExecutor(32) as clients:
        texts = [*TEXTS[:30], "a secret", *TEXTS[30:]]
        found = list(clients.map(lambda text: call(url, {"texts": [text]}, token), texts))
    status, message = found.pop(30)
    assert status == 422 and "failed on 'a secret'" in message
    assert {status for status, _ in found} == {200}  # those in its batch too
    assert_as_local([answer["predictions"][0] for _, answer in found], home)
    assert call(url.replace("predict", "health"), token=token)[1]["classes"] == ["n", "p"]

    with ThreadPoolExecutor(32) as clients:  # a large request has its turn among small ones
        sent = []
        for texts in [["slowly"]] * 15 + [["a"] * 1000] + [["slowly"]] * 200:
            sent.append(clients.submit(call, url, {"texts": texts}, token))
            time.sleep(0.005 * (len(sent) < 32))  # so that the clients are out of step
        assert sent[15].result()[0] == 200
        assert sum(request.done() for request in sent) < 150
        clients.shutdown(cancel_futures=True)

    of_ray = [process for process in laptop.processes() if process.pid != server.process.pid]
    assert of_ray and token not in str([process.info for process in of_ray])

    listening = set()
    for process in laptop.processes():
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections()
            listening |= {own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN}
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    server.process.terminate()
    assert "Traceback" not in server.ends_with(0).err and token not in server.err + server.out
    until(lambda: not laptop.processes(), 30)


@pytest.mark.cluster
def test_serve_deploy_gives_every_familys_answers_from_s3(cluster, every_export, s3, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = yaml.safe_load((ROOT / "cluster/serve.yaml").read_text())
    assert config["http_options"]["host"] == "127.0.0.1"
    config["http_options"]["port"], (shipped,) = port, config["applications"]
    config["proxy_location"] = "HeadOnly"  # these nodes share one machine's ports
    homes = list(every_export.values())
    (tmp_path / "token").write_text(token := secrets.token_hex(16))
    for first in range(0, len(homes), 2):  # the cluster has two cores
        config["applications"], served = [], dict(enumerate(homes[first : first + 2], first))
        for number, home in served.items():
            store, path = fs.FileSystem.from_uri(uri := s3.new_folder())
            fs.copy_files(str(home), path, destination_filesystem=store)
            own = {"name": f"m{number}", "route_prefix": f"/{number}"}
            own["args"] = {"export": uri, "trust_code": True, "token_file": str(tmp_path / "token")}
            own["deployments"] = [shipped["deployments"][0] | {"num_replicas": 1}]
            config["applications"].append(shipped | own)
        (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
        deploy = ["serve", "deploy", tmp_path / "serve.yaml", "--address", cluster.dashboard]
        subprocess.run(deploy, env=cluster.environment, check=True, capture_output=True)
        for number, home in served.items():
            base = f"http://127.0.0.1:{port}/{number}"
            until(lambda base=base: is_up(base))
            assert call(f"{base}/predict", {"texts": TEXTS})[0] == 401
            found = call(f"{base}/predict", {"texts": TEXTS}, token)[1]["predictions"]
            assert_as_local(found, home)


def is_up(base):
    with suppress(OSError):
        return call(f"{base}/health")[0] == 200


@pytest.mark.cluster
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_server_sheds_a_flood_and_outlives_its_replicas(laptop, blend, replicas):
    server = laptop.start("serve", blend, "--port", 0, "--replicas", replicas)
    until(lambda: server.out or server.process.poll() is not None)
    url = server.out.split()[-1]
    with ThreadPoolExecutor(48) as clients:
        flood = list(clients.map(lambda _: call(url, {"texts": [TEXTS[0] * 9] * 1000}), range(48)))
    assert {status for status, _ in flood} == {200, 503}

    lost = laptop.processes("ServeReplica")
    assert len(lost) == replicas
    kill(lost)
    psutil.wait_procs(lost, timeout=30)
    until(lambda: is_up(url.removesuffix("/predict")))
    assert_as_local(call(url, {"texts": TEXTS})[1]["predictions"], blend)
    server.process.send_signal(signal.SIGINT)
    server.ends_with(0)
