"""Texts a second and latency of `gele-ray serve`, against `predict`'s loop on the same cores.

python -m benchmarks.serving EXPORT FILE [--clients 32] [--texts 1,8] [--seconds 20] [-- FLAGS]

FILE is a CSV with a column `text`. The clients run on this machine, and so on those cores too.
Neither side's figure includes its start. FLAGS go to `serve`.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from itertools import cycle, islice

import aiohttp
import numpy as np
import polars as pl

from gele_ray import load_model

WARM_UP_SECONDS = 3


def predicts_rate(export, texts):
    model = load_model(export)
    model.predict(texts[:64])
    began = time.perf_counter()
    model.predict(texts)
    return len(texts) / (time.perf_counter() - began)


async def load(url, texts, clients, each, seconds):
    """Returns the texts a second, each request's seconds, and the number that failed."""
    stream, latencies, failed = cycle(texts), [], 0
    began = time.perf_counter()

    async def client(session):
        nonlocal failed
        while (sent := time.perf_counter()) < began + seconds:
            async with session.post(url, json={"texts": list(islice(stream, each))}) as response:
                failed += response.status != 200 or not await response.read()
            latencies.append(time.perf_counter() - sent)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return each * (len(latencies) - failed) / (time.perf_counter() - began), latencies, failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("file")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--texts", default="1,8", help="in one request")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("flags", nargs="*")
    args = parser.parse_intermixed_args()

    texts = pl.read_csv(args.file)["text"].sample(fraction=1, shuffle=True, seed=0).to_list()
    print(f"predict: {(plain := predicts_rate(args.export, texts)):,.0f} texts/s", flush=True)
    command = [sys.executable, "-m", "gele_ray.cli.main", "serve", args.export, "--port=0"]
    with subprocess.Popen([*command, *args.flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            asyncio.run(load(url, texts, args.clients, 1, WARM_UP_SECONDS))
            for each in map(int, args.texts.split(",")):
                for clients in (args.clients, 1):
                    seconds = args.seconds if clients > 1 else args.seconds / 5
                    rate, latencies, failed = asyncio.run(load(url, texts, clients, each, seconds))
                    median, late = 1000 * np.percentile(latencies, [50, 99])
                    print(
                        f"{clients} client(s), {each} text(s) a request: {rate:,.0f} texts/s, "
                        f"{rate / plain:.0%} of predict; median {median:.0f} ms, 99th percentile "
                        f"{late:.0f} ms; {failed} of {len(latencies):,} failed",
                        flush=True,
                    )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
