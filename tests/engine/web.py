"""A Renderer whose sites are in memory, and which logs what they are asked."""

import itertools
from contextlib import nullcontext

import attrs
import trio

import trawl
from trawl._content.urls import host_of


@attrs.define
class Hit:
    url: str
    at: float
    headers: dict
    ended: float = float("inf")


def answer(status=200, body="<title>Fine</title>", *, seconds=1, **headers):
    async def respond(url):
        await trio.sleep(seconds)
        fields = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        return trawl.Page(url=url, status=status, body=body.encode(), headers=fields)

    return respond


def failure(reason, **details):
    async def respond(url):
        await trio.sleep(0.01)
        raise trawl.RenderError(reason, **details)

    return respond


def in_turn(*responses):
    """One response for each hit; the last one stays."""
    coming = itertools.chain(responses, itertools.repeat(responses[-1]))
    return lambda url: next(coming)(url)


def robots(rules):
    return answer(body=f"User-agent: *\n{rules}\n", seconds=0.01)


REFUSED = failure(trawl.Reason.CONNECT, unreachable=True)


class Web:
    """`sites` has responses by URL or, for all pages but robots.txt, by host."""

    capabilities = frozenset({trawl.Capability.PLAIN, trawl.Capability.POST})

    def __init__(self):
        self.sites = {}
        self.log = []
        self.sessions = trio.CapacityLimiter(4)
        self.longest_idle = 0.0  # of a session that waited for its host's turn

    @property
    def concurrency(self):
        return self.sessions.total_tokens

    def statistics(self):
        return trawl.RendererStatistics()

    async def render(self, request, gate=trawl.OPEN_GATE):
        async with nullcontext() if request.plain else self.sessions:
            leased = trio.current_time()
            async with gate.fetch(request.url):
                if not request.plain:
                    self.longest_idle = max(self.longest_idle, trio.current_time() - leased)
                page = await self._get(request.url, request)
                while location := page.headers.get("location"):
                    await gate.check(location)
                    page = await self._get(location, request)
                return page

    async def _get(self, url, request):
        usual = answer(404, seconds=0.01)
        if not url.endswith(("/robots.txt", "/sitemap.xml")):
            usual = self.sites.get(host_of(url), answer())
        self.log.append(hit := Hit(url, trio.current_time(), dict(request.headers)))
        try:
            return await self.sites.get(url, usual)(url)
        finally:
            hit.ended = trio.current_time()

    def hits(self, url):
        return [hit for hit in self.log if hit.url == url]

    def pages(self, host=""):
        return [h for h in self.log if f"//{host}" in h.url and not h.url.endswith("/robots.txt")]

    async def crawl(self, urls, **options):
        """The results by URL, each of which must come once."""
        async with trawl.open_crawl(urls, renderer=self, **options) as crawl:
            results = [result async for result in crawl]
        self.ended = crawl.statistics()
        by_url = {result.url: result for result in results}
        assert len(by_url) == len(results)
        return by_url


def urls_on(host, count):
    return [f"http://{host}/{n}" for n in range(count)]


def gaps(hits):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(hits)]


def most_at_once(hits):
    return max(sum(other.at <= hit.at < other.ended for other in hits) for hit in hits)


def endings(results):
    return {(result.outcome, result.reason) for result in results.values()}
