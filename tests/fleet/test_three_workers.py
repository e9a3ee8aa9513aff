"""One job, three workers with real Chromium, and all that can go wrong with a machine."""

import collections
import itertools
import math
import signal
from contextlib import AsyncExitStack

import attrs
import trio

from tests.cli.running import start, trawl, until, urls_of, write_list
from tests.postgres import open_cluster
from trawl.testing._server import Reply, serve

WORKERS, SESSIONS = 3, 2
PER_HOST = 2
DELAY = 0.2
CRAWL_DELAY = 0.7
CLAIM_TIMEOUT = 5
PAGES = 20


@attrs.define
class Fetch:
    url: str
    serial: int
    began: float
    ended: float = math.inf


class Web:
    """Sites whose pages link to each other from a script, and whose answers can be held back."""

    def __init__(self):
        self.log = []
        self.gate = trio.Event()
        self.gate.set()

    @property
    def open(self):
        return [fetch for fetch in self.log if fetch.ended == math.inf]

    def site(self, *, seconds=0.0, rules=""):
        async def answer(incoming):
            url = f"http://{incoming.headers['host']}{incoming.path}"
            self.log.append(fetch := Fetch(url, len(self.log), incoming.at))
            try:
                if incoming.path == "/robots.txt":
                    robots = f"User-agent: *\nDisallow: /private\n{rules}"
                    return Reply(robots, content_type="text/plain")
                await trio.sleep(seconds)
                await self.gate.wait()
                return Reply(_page(fetch.serial))
            finally:
                fetch.ended = trio.current_time()

        return answer

    async def stall(self):
        """Hold answers back until every session of every worker waits for one."""
        self.gate = trio.Event()
        while True:
            await until(lambda: len(self.open) == WORKERS * SESSIONS)
            held = self.open
            await trio.sleep(0.2)
            if self.open == held:
                return held

    async def serves(self, count):
        goal = len(self.log) + count
        await until(lambda: len(self.log) >= goal)


def _page(serial):
    links = [f"/{n}" for n in range(PAGES)] + ["/private"]
    return f"""<link rel=icon href=data:,><body><script>
        document.title = "fetch " + {serial};
        document.body.innerHTML = {links}.map(link => `<a href="${{link}}">on</a>`).join("");
    </script>"""


def most_at_once(fetches):
    return max(sum(other.began <= one.began < other.ended for other in fetches) for one in fetches)


def shortest_gap(fetches):
    return min(later.began - earlier.began for earlier, later in itertools.pairwise(fetches))


async def test_one_record_a_url_and_every_limit_kept_under_kills_freezes_and_a_restart():
    web = Web()
    handlers = [
        web.site(rules=f"Crawl-delay: {CRAWL_DELAY}"),
        web.site(),
        web.site(seconds=1.5),
        web.site(seconds=0.3),
    ]
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        cluster = stack.enter_context(open_cluster())
        sites = [
            await enter(serve(each, host=f"127.0.0.{n}")) for n, each in enumerate(handlers, 1)
        ]
        ruled, _, slow, _ = sites
        job = cluster.job()
        write_list(f"{site}/0" for site in sites)
        limits = ("--per-host", PER_HOST, "--delay", DELAY, "--claim-timeout", CLAIM_TIMEOUT)
        submitted = await trawl(
            "crawl", "urls.txt", "--follow", "host", *limits, "--job", job, "--submit"
        )
        assert submitted.status == 0, submitted.stderr

        async def hire():
            return await enter(start("worker", job, "-c", SESSIONS))

        killed, frozen, steady = [await hire() for _ in range(WORKERS)]
        await web.serves(3 * len(sites))

        # Both faults strike pages in flight. The frozen worker's are answered while it sleeps.
        held = await web.stall()
        killed.signal(signal.SIGKILL)
        frozen.signal(signal.SIGSTOP)
        web.gate.set()
        successor = await hire()

        def fetched_again():
            return {fetch.url for fetch in web.log[held[-1].serial + 1 :]} & {f.url for f in held}

        await until(lambda: len(fetched_again()) >= 2 * SESSIONS)
        frozen.signal(signal.SIGCONT)
        await web.serves(4)

        await trio.to_thread.run_sync(lambda: cluster.stop(crash=True))
        await trio.sleep(1)
        await trio.to_thread.run_sync(cluster.start)
        await web.serves(4)

        steady.signal(signal.SIGKILL)
        survivors = [frozen, successor, await hire()]
        assert [(await worker.wait()).status for worker in survivors] == [0] * WORKERS
        assert "The job's database is back" in frozen.stderr
        records = (await trawl("export", job)).records

    pages = [f"{site}/{n}" for site in sites for n in range(PAGES)]
    assert urls_of(records) == sorted(pages + [f"{site}/private" for site in sites])
    last_fetch = {fetch.url: fetch.serial for fetch in web.log}
    for record in records:
        if record["url"] in pages:  # and never what a worker saw before it lost its claim
            assert (record["outcome"], record["title"]) == (
                "ok",
                f"fetch {last_fetch[record['url']]}",
            )
        else:
            assert record["reason"] == "robots"

    fetches = collections.Counter(fetch.url for fetch in web.log)
    assert fetches.keys() == {*pages, *(f"{site}/robots.txt" for site in sites)}
    assert all(count == 1 for url, count in fetches.items() if url not in pages)
    # Only pages in flight are fetched again: of three workers, and of all during the restart.
    assert fetches.total() - len(fetches) <= (3 + WORKERS) * SESSIONS + 3 * SESSIONS
    logs = {site: [f for f in web.log if f.url.startswith(f"{site}/")] for site in sites}
    assert max(map(most_at_once, logs.values())) == most_at_once(logs[slow]) == PER_HOST
    assert min(map(shortest_gap, logs.values())) >= DELAY
    assert shortest_gap(logs[ruled]) >= CRAWL_DELAY
