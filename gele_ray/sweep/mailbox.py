"""The hand-over between Tune's trials and Train's workers. It never looks inside a job."""

import asyncio
from collections import Counter, defaultdict, deque
from typing import Any

Event = dict[str, Any]


class Mailbox:
    """An async actor. A ticket is a Tune trial's claim on one job."""

    def __init__(self) -> None:
        self.jobs: dict[str, bytes] = {}
        self.queue: deque[str] = deque()
        self.events: defaultdict[str, asyncio.Queue[Event]] = defaultdict(asyncio.Queue)
        self.held: dict[int, str] = {}  # slot -> ticket
        self.lives: Counter[int] = Counter()  # how often each slot's worker has started
        self.begun: set[str] = set()
        self.deaths: Counter[str] = Counter()
        self.changed = asyncio.Condition()
        self.closed = False

    async def post(self, ticket: str, job: bytes) -> None:
        if ticket not in self.jobs:
            self.jobs[ticket] = job
            self.queue.append(ticket)
            await self._wake()

    async def next_event(self, ticket: str) -> Event:
        event = await self.events[ticket].get()
        if event.get("done"):
            del self.events[ticket]
        return event

    async def join(self, slot: int) -> int:
        """A worker has started. If its predecessor died with a job, that job goes out again."""
        self.lives[slot] += 1
        if ticket := self.held.pop(slot, None):
            self.deaths[ticket] += ticket in self.begun
            self.begun.discard(ticket)
            self.queue.appendleft(ticket)
        await self._wake()
        return self.lives[slot]

    async def take(self, slot: int, life: int) -> tuple[str, bytes, int] | None:
        """The next ticket, its job, and how many workers have died on it. None means stop."""
        async with self.changed:
            await self.changed.wait_for(lambda: self.queue or not self._serves(slot, life))
        if not self._serves(slot, life):
            return None
        ticket = self.held[slot] = self.queue.popleft()
        return ticket, self.jobs[ticket], self.deaths[ticket]

    async def begin(self, ticket: str) -> None:
        self.begun.add(ticket)

    async def report(self, ticket: str, event: Event) -> None:
        if event.get("done"):
            self.held = {slot: held for slot, held in self.held.items() if held != ticket}
            self.jobs.pop(ticket, None)
            self.deaths.pop(ticket, None)
            self.begun.discard(ticket)
        self.events[ticket].put_nowait(event)

    async def close(self) -> None:
        self.closed = True
        await self._wake()

    def _serves(self, slot: int, life: int) -> bool:
        return not self.closed and self.lives[slot] == life

    async def _wake(self) -> None:
        async with self.changed:
            self.changed.notify_all()
