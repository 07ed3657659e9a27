"""A Ray Serve deployment that holds one export, and answers many requests in one batch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice

import ray
from fastapi import FastAPI
from ray import serve

from gele_ray.cluster.internals import keep_replica_on_its_nodes_address
from gele_ray.cluster.serving.api import MAX_TEXTS, api_of
from gele_ray.common import remote
from gele_ray.common.hardware import Hardware
from gele_ray.export.predictor import Answer, Predictor
from gele_ray.inference.export import Export

MAX_REQUESTS = 256  # in one replica, and as many again in each proxy's queue
BATCH_WAIT_SECONDS = 0.002  # under load, a batch fills while the one before it is answered


def _count_texts(requests: list[list[str]]) -> int:
    return sum(map(len, requests))


class Classifier:
    """Its threads and its share of a GPU are the resources that Ray has given the replica."""

    def __init__(self, export: str, trust_code: bool) -> None:
        keep_replica_on_its_nodes_address()
        given = ray.get_runtime_context().get_assigned_resources()
        hardware = Hardware(gpu=given.get("GPU", 0), threads=max(int(given.get("CPU", 1)), 1))
        self.files = ExitStack()  # a downloaded export stays for as long as the replica
        self.export = Export.open(self.files.enter_context(remote.on_this_disk(export)), trust_code)
        # One thread does all of the model's work, so that the event loop stays free for requests.
        self.thread = ThreadPoolExecutor(1)
        self.predictor = self.thread.submit(Predictor.of, self.export, hardware).result()
        self.thread.submit(self._answers, [["A first text pays for what is loaded late."]]).result()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return api_of(self.export, self.answer)

    def __del__(self) -> None:
        self.files.close()

    async def answer(self, texts: list[str]) -> list[Answer]:
        found: list[Answer] | Exception = await self._batch(texts)
        if isinstance(found, Exception):
            raise found
        return found

    @serve.batch(
        max_batch_size=MAX_TEXTS,
        batch_wait_timeout_s=BATCH_WAIT_SECONDS,
        batch_size_fn=_count_texts,
    )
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
