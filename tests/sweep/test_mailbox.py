import asyncio

from gele_ray.sweep.workers.mailbox import Mailbox


def test_a_job_goes_out_again_when_its_worker_restarts_and_deaths_are_counted():
    async def play():
        mailbox, seen = Mailbox(), []
        await mailbox.post("ticket", b"job")
        for begins in (True, False, True, True):
            seen.append(await mailbox.take(0, await mailbox.join(0)))
            if begins:
                await mailbox.begin("ticket")
        await mailbox.report("ticket", {"done": True})
        life = await mailbox.join(0)
        assert not mailbox.queue
        await mailbox.close()
        return seen, await mailbox.take(0, life), await mailbox.next_event("ticket")

    seen, after_closing, event = asyncio.run(play())
    assert seen == [("ticket", b"job", deaths) for deaths in (0, 1, 1, 2)]
    assert after_closing is None and event == {"done": True}


def test_a_dead_workers_request_swallows_no_job():
    async def play():
        mailbox = Mailbox()
        stale = asyncio.create_task(mailbox.take(0, await mailbox.join(0)))
        await asyncio.sleep(0)
        life = await mailbox.join(0)
        await mailbox.post("ticket", b"job")
        return await stale, await mailbox.take(0, life)

    assert asyncio.run(play()) == (None, ("ticket", b"job", 0))
