"""A Ray Serve deployment that holds one export, and answers many requests in one batch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice

import ray
from fastapi import FastAPI
from ray import serve

from gele_ray.cluster.internals import keep_replica_on_its_nodes_address, serve_host
from gele_ray.cluster.serving.access import TOKEN_VARIABLE, Access
from gele_ray.cluster.serving.api import api_of
from gele_ray.common import remote
from gele_ray.common.hardware import Hardware
from gele_ray.export.predictor import Answer, Predictor
from gele_ray.inference.export import Export

MAX_REQUESTS = 256  # in one replica, and as many again in each proxy's queue
BATCH_WAIT_SECONDS = 0.002  # under load, a batch fills while the one before it is answered
_WAYS_OUT = (
    f"Give the application the argument `token_file`, or set {TOKEN_VARIABLE} on the nodes. If "
    "something in front of it checks the callers, give it `no_token: true`."
)


class Classifier:
    """Its threads and its share of a GPU are the resources that Ray has given the replica."""

    def __init__(self, export: str, trust_code: bool, access: Access) -> None:
        self.files = ExitStack()  # a downloaded export stays for as long as the replica
        access.check_host(serve_host(), _WAYS_OUT)
        self.access = access
        keep_replica_on_its_nodes_address()
        given = ray.get_runtime_context().get_assigned_resources()
        hardware = Hardware(gpu=given.get("GPU", 0), threads=max(int(given.get("CPU", 1)), 1))
        self.export = Export.open(self.files.enter_context(remote.on_this_disk(export)), trust_code)
        # One thread does all of the model's work, so that the event loop stays free for requests.
        self.thread = ThreadPoolExecutor(1)
        self.predictor = self.thread.submit(Predictor.of, self.export, hardware).result()
        # A first text pays for what is loaded late.
        first = self.export.inputs.joined(list(map(str, self.export.inputs.example().values())))
        self.thread.submit(self._answers, [[first]]).result()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return api_of(self.export, self.answer, self.access)

    def __del__(self) -> None:
        self.files.close()

    async def answer(self, texts: list[str]) -> list[Answer]:
        found: list[Answer] | Exception = await self._batch(texts)
        if isinstance(found, Exception):
            raise found
        return found

    # Counted in texts, Serve would send a request that does not fit to the back of the queue, again
    # and again. The limit on waiting texts bounds a batch.
    @serve.batch(max_batch_size=MAX_REQUESTS, batch_wait_timeout_s=BATCH_WAIT_SECONDS)
    async def _batch(self, requests: list[list[str]]) -> list[list[Answer] | Exception]:
        return await asyncio.wrap_future(self.thread.submit(self._answers, requests))

    def _answers(self, requests: list[list[str]]) -> list[list[Answer] | Exception]:
        """A text that the model fails on costs only its own request, and is shown to no other."""
        try:
            answers = iter(self.predictor.answers(list(chain.from_iterable(requests))))
        except Exception as error:
            if len(requests) == 1:
                return [error]
            return [self._answers([texts])[0] for texts in requests]
        return [list(islice(answers, len(texts))) for texts in requests]


DEPLOYMENT = serve.deployment(
    serve.ingress()(Classifier),
    name="Classifier",
    max_ongoing_requests=MAX_REQUESTS,
    max_queued_requests=MAX_REQUESTS,
    logging_config={"enable_access_log": False},
)
