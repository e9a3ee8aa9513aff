"""A crawl of script-built pages, with faults at random moments. Linux only."""

import collections
import gzip
import random
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import attrs
import psutil
import trio

from tests.cli.running import lines_in, records_in, start, until, write_list
from tests.sites.large import font_page, select_page
from trawl._browser.process.browser import is_renderer
from trawl._model.nurseries import open_background
from trawl.testing._server import Reply, serve

FAULTS = (
    "kill trawl",
    "kill a renderer",
    "freeze a renderer",
    "kill a browser",
    "freeze a browser",
    "drop connections",
    "cut compressed bodies",
    "stop the server",
    "give gateway errors",
)
_DROPS = 3
_TOO_LARGE = 77  # of each hundred pages, the one that is past a limit
_OUTAGE = 2.0  # seconds


@attrs.define
class Report:
    pages: int
    faults: collections.Counter = attrs.Factory(collections.Counter)
    seconds: float = 0.0
    fetches: int = 0
    status: int | None = None
    right: int = 0
    problems: list[str] = attrs.Factory(list)


class _Site:
    """Each page's script works out a proof that is in nothing that the server sends."""

    def __init__(self):
        self.fetches = self.to_drop = self.to_cut = 0
        self.failing_until = 0.0
        self.serving = trio.CancelScope()
        self._spoiled = set()

    async def run(self, task_status):
        """Cancelling `serving` stops the server for a while."""
        port = 0
        while True:
            with trio.CancelScope() as self.serving:
                async with serve(self.answer, port=port) as base:
                    if not port:
                        port = int(base.rpartition(":")[2])
                        task_status.started(base)
                    await trio.sleep_forever()
            await trio.sleep(_OUTAGE)

    async def answer(self, incoming):
        if trio.current_time() < self.failing_until:
            return Reply("<h1>Bad gateway</h1>", 502)
        if incoming.path != "/page":
            return Reply(status=404)
        self.fetches += 1
        number = int(incoming.query["n"])
        # Once a page, so that none has the right to fail by using up its retries.
        if (self.to_drop or self.to_cut) and number not in self._spoiled:
            self._spoiled.add(number)
            if self.to_cut:
                self.to_cut -= 1
                filler = "".join(f"<p>{n}</p>" for n in range(999))
                packed = gzip.compress(f"<html><body>{filler}{_page(number)}".encode())
                return Reply(packed[: len(packed) // 2], headers={"content-encoding": "gzip"})
            self.to_drop -= 1
            return Reply(_half_a_page(), headers={"connection": "close"}) if number % 2 else None
        await trio.sleep(0.02)
        return Reply(f"<body>{_page(number)}")


def _page(number):
    """Three in a hundred are hard on a parser."""
    hard = {
        11: font_page(300),
        44: select_page(5000),
        _TOO_LARGE: f"<p {' '.join(f'a{n}' for n in range(2000))}>",
    }.get(number % 100, "")
    return f"<h1></h1><script>document.querySelector('h1').append({number} * 7)</script>{hard}"


async def _half_a_page():
    yield b"<body><p>The first half"
    raise trio.BrokenResourceError


def _victims(crawl, kind):
    """Renderers or browsers, among the descendants of the trawl that we started."""
    found = []
    with suppress(psutil.Error):
        keepers = psutil.Process(crawl.process.pid).children()
        for keeper in keepers:
            for process in keeper.children(recursive=True):
                is_browser = process.ppid() == keeper.pid and process.children()
                chosen = is_renderer(process) if kind == "renderer" else is_browser
                if chosen and process.status() not in ("stopped", "zombie"):
                    found.append(process)
    return found


async def _inflict(fault, crawl, site, chance):
    """False if there was nothing to strike just then."""
    if fault == "kill trawl":
        crawl.signal(signal.SIGKILL)
        await crawl.wait()
        return True
    if fault == "drop connections":
        site.to_drop += _DROPS
    elif fault == "cut compressed bodies":
        site.to_cut += _DROPS
    elif fault == "stop the server":
        site.serving.cancel()
    elif fault == "give gateway errors":
        site.failing_until = trio.current_time() + _OUTAGE
    else:
        return _strike(fault, crawl, chance)
    return True


def _strike(fault, crawl, chance):
    verb, _, kind = fault.split()
    if victims := _victims(crawl, kind):
        with suppress(psutil.Error):
            chance.choice(victims).send_signal(signal.SIGKILL if verb == "kill" else signal.SIGSTOP)
            return True
    return False


def _descendants(crawl):
    with suppress(psutil.Error):
        return psutil.Process(crawl.process.pid).children(recursive=True)
    return []


def _left_running(seen, folder):
    """Those seen at a fault, and any other that names a profile in our folder."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if process.info["status"] != "zombie"
        and (process in seen or folder in " ".join(process.info["cmdline"] or ()))
    ]


def _plan(pages, faults, chance):
    """Every kind of fault, each due once the output has so many lines."""
    kinds = [FAULTS[n % len(FAULTS)] for n in range(faults)]
    chance.shuffle(kinds)
    moments = sorted(chance.randrange(1, pages * 3 // 4) for _ in kinds)
    return collections.deque(zip(moments, kinds, strict=True))


async def run_chaos(*, pages, faults, seed):
    chance, site, report = random.Random(seed), _Site(), Report(pages)
    plan, began, seen = _plan(pages, faults, chance), trio.current_time(), set()
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
        output, listed = Path(folder, "pages.jsonl"), Path(folder, "urls.txt")
        command = ("crawl", listed, "-o", output, "--job", Path(folder, "job.trawl"))
        command += ("--max-failed", sum(n % 100 == _TOO_LARGE for n in range(pages)))
        command += ("--fields", "url,outcome,reason,error,text")
        async with open_background() as nursery:
            base = await nursery.start(site.run)
            proofs = {f"{base}/page?n={n}": n for n in range(pages)}
            write_list(proofs, listed)
            while report.status in (None, -signal.SIGKILL):
                async with start(*command, env={"TMPDIR": folder}) as crawl:
                    while crawl.status is None:
                        await trio.sleep(chance.uniform(0, 0.1))
                        due = plan and lines_in(output) >= plan[0][0]
                        if due and crawl.process.poll() is None:
                            seen.update(_descendants(crawl))
                            if await _inflict(plan[0][1], crawl, site, chance):
                                report.faults[plan.popleft()[1]] += 1
                    report.status = (await crawl.wait()).status
        report.seconds, report.fetches = trio.current_time() - began, site.fetches
        if report.status:
            report.problems.append(f"trawl exited with {report.status}: {crawl.stderr}")
        _check_records(report, records_in(output), proofs)
        await _check_leftovers(report, seen, folder)
    return report


def _check_records(report, records, proofs):
    counts = collections.Counter(record["url"] for record in records)
    report.problems += [f"{counts[url]} records of {url}" for url in proofs if counts[url] != 1]
    for record in records:
        if _is_right(record, proofs[record["url"]]):
            report.right += 1
        else:
            report.problems.append(f"a wrong record: {record}")


def _is_right(record, number):
    if number % 100 == _TOO_LARGE:
        return record["reason"] == "too_large"
    lines = (record["text"] or "").split("\n")
    is_whole = number % 100 != 11 or lines[-1] == "line 299"
    return record["outcome"] == "ok" and lines[0] == str(number * 7) and is_whole


async def _check_leftovers(report, seen, folder):
    with suppress(trio.TooSlowError):
        await until(lambda: not _left_running(seen, folder), timeout=5)
    report.problems += [f"left running: {process}" for process in _left_running(seen, folder)]
    kept = {"urls.txt", "pages.jsonl", "job.trawl"}
    report.problems += [
        f"left behind: {name}" for name in {path.name for path in Path(folder).iterdir()} - kept
    ]
