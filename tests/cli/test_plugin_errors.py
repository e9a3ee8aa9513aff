"""What the command shows of a plugin that goes wrong."""

import json
from pathlib import Path

import pytest

from tests.cli.forkserver import run_forked
from tests.cli.running import parse

PLUGIN = """
import asyncio, logging, trawl
plugin = trawl.Plugin("mine")
def divide():
    return 1 / 0
{top}
@plugin.page("/")
async def home(visit):
    {handler}
@plugin.finish
async def end(results):
    {finish}
"""


async def crawl(site, *flags, top="", handler="pass", finish="pass"):
    Path("mine.py").write_text(PLUGIN.format(top=top, handler=handler, finish=finish))
    arguments = ["crawl", site.add("/", "<p>Rope</p>"), "--backend=http", "-p", "mine.py", *flags]
    stdout, stderr, _ = await run_forked(arguments, b"")
    return parse(stdout), stderr.decode()


@pytest.mark.parametrize("place", ["top", "handler", "finish"])
async def test_the_traceback_shows_under_v(site, place):
    _, plain = await crawl(site, **{place: "divide()"})
    _, verbose = await crawl(site, "-v", **{place: "divide()"})
    assert "mine.py:5: ZeroDivisionError" in plain
    assert "Traceback" not in plain
    assert verbose.count("return 1 / 0") == 1


async def test_prints_and_logs_go_to_standard_error(site):
    handler = "log = logging.getLogger(__name__); log.info('low'); log.warning('high'); print('hi')"
    records, plain = await crawl(site, top="print('loading')", handler=handler)
    assert len(records) == 1
    assert plain.startswith("loading\nmine: high\nhi\n")
    _, verbose = await crawl(site, "-v", handler=handler)
    assert "mine: low\nmine: high\n" in verbose
    _, lines = await crawl(site, "-v", "--log-format=json", handler=handler)
    assert [json.loads(line)["message"] for line in lines.splitlines()][:3] == ["low", "high", "hi"]


async def test_a_plugin_may_set_up_its_own_logging(site):
    top = "logging.basicConfig(filename='mine.log', level=logging.INFO)"
    await crawl(site, top=top, handler="logging.info('kept')")
    assert Path("mine.log").read_text() == "INFO:root:kept\n"


async def test_a_handler_that_matched_nothing_is_named_also_after_a_resume(site):
    top = "@plugin.page('/product/*')\nasync def product(visit): pass"
    for _ in range(2):
        _, stderr = await crawl(site, "--job=job", top=top)
        assert "The handler mine.product matched no page. Its glob is /product/*\n" in stderr
        assert "mine.home" not in stderr


@pytest.mark.parametrize("seconds", [0, 1])
async def test_asyncio_in_a_handler_is_explained(site, seconds):
    [record], _ = await crawl(site, handler=f"await asyncio.sleep({seconds})")
    assert "needs asyncio, but plugins run on trio" in record["error"]
