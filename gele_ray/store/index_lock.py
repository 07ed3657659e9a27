"""A lock on a study's index, for stores that have no locks of their own."""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from gele_ray.store.folder import Folder

ABANDONED_SECONDS = 30  # a claim this old was left by a writer that was killed


@contextmanager
def index_lock(folder: Folder, home: str) -> Iterator[None]:
    """Holds the lock. Each writer leaves a claim and then looks for others; of two, at least one
    sees the other's and steps back."""
    claims, claim = f"{home}/claims", uuid.uuid4().hex
    try:
        while True:
            folder.write(f"{claims}/{claim}", b"")
            others = folder.written_at(claims)
            now = others.pop(claim, None)
            if now is not None and all(now - then > ABANDONED_SECONDS for then in others.values()):
                break
            folder.remove(f"{claims}/{claim}")
            time.sleep(random.SystemRandom().uniform(0.05, 1))
        for abandoned in others:
            folder.remove(f"{claims}/{abandoned}")
        yield
    finally:
        folder.remove(f"{claims}/{claim}")
