import json
import re
import shlex
import sys

import pytest
from rich.cells import cell_len

from tests.cli.running import on_a_terminal
from trawl.testing._server import Reply


def plain_lines(shown):
    return re.split(r"[\r\n]+", re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown))


async def test_each_page_gets_one_line_that_fits(site, api):
    long = site.add("/long", f"<title>[bold]{'船具店 ' * 30}</title>")
    broken = site.add("/broken", Reply("No", 500))
    lines = plain_lines(await on_a_terminal("crawl", long, broken, "--retries", 0))
    [line] = [line for line in lines if long in line]
    assert re.fullmatch(rf"ok      200  {long}  \[bold\]船具店.*…", line)
    assert cell_len(line) == 80
    assert any(line.startswith(f"failed  http_status  {broken}") for line in lines)


FIRST_FRAME_IS_DUE_WITHIN_A_PRINT = """
import threading, time
from rich.live import Live
from trawl._cli import main
prepare, update, printing = Live.process_renderables, Live.update, threading.Event()
def prepare_slowly(live, renderables):
    prepared = prepare(live, renderables)
    if threading.current_thread() is not threading.main_thread():
        printing.set()
        time.sleep(0.6)
    return prepared
Live.process_renderables = prepare_slowly
Live.update = lambda *given, **named: printing.is_set() and update(*given, **named)
main()
"""


async def test_no_line_lands_inside_the_live_display(site, api):
    url = site.add("/", "Hello")
    command = shlex.join([sys.executable, "-c", FIRST_FRAME_IS_DUE_WITHIN_A_PRINT, "crawl", url])
    [line] = [line for line in plain_lines(await on_a_terminal(shell=command)) if url in line]
    assert line.startswith(f"ok      200  {url}")


async def test_the_live_display_gives_the_cursor_back(site, api):
    urls = [site.add(f"/{n}", "Hello") for n in range(3)]
    shown = await on_a_terminal("crawl", *urls, "--delay", 0.5, "-o", "pages.jsonl")
    assert re.search(r"/3 .* a second .*\nok \d .* sessions \d/20", "\n".join(plain_lines(shown)))
    assert shown.rindex("\x1b[?25l") < shown.rindex("\x1b[?25h") < shown.index("3 URLs in")


@pytest.mark.parametrize("shell", ["{}", "{} | cat"])
async def test_records_on_the_screen_are_not_drawn_over(site, api, shell):
    url = site.add("/", "Hello")
    shown = await on_a_terminal("crawl", url, "--fields", "url", shell=shell)
    assert [json.loads(line) for line in plain_lines(shown) if "{" in line] == [{"url": url}]
    assert "\x1b[?25l" not in shown


@pytest.mark.parametrize("command", ["crawl", "crawl --fields title,html", "render"])
async def test_a_site_cannot_steer_the_terminal(site, api, command):
    url = site.add("/", "<title>Before \x1b]0;owned\x07 \x1b[2J \x9b2J \x90 after</title>")
    shown = await on_a_terminal(*command.split(), url)
    assert "Before" in shown
    assert not re.search(r"\x1b\]|\x1b\[2J|[\x07\x80-\x9f]", shown)
