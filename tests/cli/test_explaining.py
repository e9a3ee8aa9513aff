"""`trawl render -v` and `--headed`."""

import re

import pytest

from tests.cli.running import trawl

pytestmark = pytest.mark.slow

PAGE = """<h1>Boats</h1><ul><li><b>Ada</b><li><b>Bo</b><li>Cy</ul><i>Mooring is free.</i>
<script src=/gone.js?token=hunter2></script>
<script>console.log('chat'); console.error('No \\x1b[2Jkey', 7); fetch('/api'); null.x</script>"""


async def test_verbose_explains_a_page(site):
    site.add("/api", "[]")
    selectors = ["--wait-for", "h1", "--each", "li", "--extract", "a=b", "--extract", "b=i"]
    ended = await trawl("render", site.add("/", PAGE), "-v", *selectors)
    lines = re.sub(r"(?m)^ *\d+\.\d\d s  ", "", ended.stderr.replace(site.base, "")).splitlines()
    expected = [
        "> GET / (document)",
        "< 404 /gone.js",
        "Console error: No  [2Jkey 7",
        "< 200 /api",
        "The wait ends, as nothing more is likely to come. The page shows content.",
        *("h1: 1 match", "li: 3 matches", "b: 2 matches", "i: 0 matches"),
        '3 items. The first is {"a": "Ada", "b": null}',
        "trawl: warning: missing_script: The script /gone.js gave status 404.",
    ]
    assert [line for line in lines if line in expected] == expected
    assert any(line.startswith("Uncaught TypeError") for line in lines)
    assert not re.search("hunter2|chat|\x1b", ended.stderr)
    assert (ended.status, ended.stdout[:6]) == (0, b"<html>")


async def test_headed_opens_a_window_or_says_why_it_cannot(site):
    url = site.add("/", "<body><script>document.write(screen.width)</script>")
    arguments = ("render", url, "--headed", "--format", "text")
    shown = await trawl(*arguments, shell="xvfb-run -a -s '-screen 0 1400x900x24' {}")
    assert (shown.stdout, "sandbox" in shown.stderr) == (b"1400\n", False)
    refused = await trawl(*arguments, shell="env -u DISPLAY -u WAYLAND_DISPLAY {}")
    assert (refused.status, "needs a screen" in refused.stderr) == (2, True)
