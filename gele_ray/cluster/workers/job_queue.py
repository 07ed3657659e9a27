"""The queue between Tune's trials and Train's workers. Jobs pass through it as bytes."""

import asyncio
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

Event = dict[str, Any]
IDLE = "idle"


@dataclass
class PostedJob:
    job: bytes
    title: str
    lost_on: list[str] = field(default_factory=list)  # nodes, since its last checkpoint
    judged: int = 0  # the number of the last check that a scheduler has judged
    is_stopped: bool = False  # at that check


@dataclass
class WorkerState:
    """The worker of one slot. When Train replaces it, the next one takes over the slot."""

    slot: int
    name: str
    node: str
    actor: Any = None
    trial: str | None = None
    doing: str = IDLE


class JobQueue:
    """An async actor that queues jobs and their events, by the id of the trial that posted them."""

    def __init__(self) -> None:
        self.posted: dict[str, PostedJob] = {}
        self.waiting: deque[str] = deque()
        self.events: defaultdict[str, asyncio.Queue[Event]] = defaultdict(asyncio.Queue)
        self.workers: dict[int, WorkerState] = {}  # by slot
        self.closed_slots: set[int] = set()
        self.wanted = 0
        self.changed = asyncio.Condition()

    async def post(self, trial: str, job: bytes, title: str = "") -> None:
        if trial not in self.posted:
            self.posted[trial] = PostedJob(job, title)
            self.waiting.append(trial)
            await self._wake()

    async def next_event(self, trial: str) -> Event:
        event = await self.events[trial].get()
        if event.get("done"):
            del self.events[trial]
        return event

    async def resize(self, wanted: int) -> list[WorkerState]:
        """Sets how many workers to keep, and returns the current ones."""
        self.wanted = wanted
        await self._wake()
        return list(self.workers.values())

    async def close_slot(self, slot: int) -> None:
        self.closed_slots.add(slot)
        await self._release(slot)

    async def take(self, worker: WorkerState) -> tuple[str, PostedJob] | None:
        """Waits for the next job. None tells the worker to leave."""
        if worker.slot in self.closed_slots:
            return None
        await self._release(worker.slot)
        self.workers[worker.slot] = worker

        def replaced() -> bool:
            return self.workers.get(worker.slot) is not worker

        def spare() -> bool:
            return len(self.workers) > self.wanted

        async with self.changed:
            await self.changed.wait_for(lambda: self.waiting or replaced() or spare())
        if replaced():
            return None
        if spare():
            del self.workers[worker.slot]
            return None
        worker.trial = self.waiting.popleft()
        worker.doing = self.posted[worker.trial].title
        return worker.trial, self.posted[worker.trial]

    async def report(self, trial: str, event: Event, sender: WorkerState | None = None) -> None:
        """Passes an event on to its trial, unless the sending worker has been replaced."""
        if sender:
            worker = self.workers.get(sender.slot)
            if not worker or (worker.name, worker.trial) != (sender.name, trial):
                return
            worker.doing = sender.doing
            if event.get("saved"):
                self.posted[trial].lost_on.clear()
            if event.get("done"):
                del self.posted[trial]
                worker.trial, worker.doing = None, IDLE
        self.events[trial].put_nowait(event)

    async def judge(self, trial: str, check: int, stop: bool) -> None:
        if posted := self.posted.get(trial):
            posted.judged, posted.is_stopped = check, stop
            await self._wake()

    async def stops_at(self, trial: str, check: int) -> bool:
        """Waits for the scheduler's decision at a check, which a second worker is given again."""
        if not (posted := self.posted.get(trial)):  # the caller has been replaced
            return False
        async with self.changed:
            await self.changed.wait_for(lambda: posted.judged >= check or posted.is_stopped)
        return posted.is_stopped and check >= posted.judged

    async def doing(self, slot: int) -> str:
        return self.workers[slot].doing if slot in self.workers else IDLE

    async def wait_for_end(self) -> None:
        """Waits forever, so that the caller gets an error when this actor dies."""
        await asyncio.Event().wait()

    async def _release(self, slot: int) -> None:
        """Removes the slot's worker, and puts its unfinished job at the front of the queue."""
        if (worker := self.workers.pop(slot, None)) and worker.trial:
            self.posted[worker.trial].lost_on.append(worker.node)
            self.waiting.appendleft(worker.trial)
        await self._wake()

    async def _wake(self) -> None:
        async with self.changed:
            self.changed.notify_all()
