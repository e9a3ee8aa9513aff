"""The real `trawl crawl`, on the practice shop."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

import trio

from trawl._browser.process.install import find_browser
from trawl.testing._crawlbase import open_crawlbase_double
from trawl.testing._shop import open_shop

_SHOWN = 5


async def run_demo(
    backend: str, browser: str | None, serve: bool, port: int, say: Callable[[str], None]
) -> int:
    executable = find_browser(None if browser is None else Path(browser))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trawl-demo-")))
        shop = await stack.enter_async_context(open_shop(port=port))
        say(f"The practice shop is at {shop.base}. Scripts build all of its pages.")
        # The user's own settings and tokens have no part in this.
        theirs = ("TRAWL_", "CRAWLBASE_")
        environ = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        variables = {}
        if backend == "managed":
            double = await stack.enter_async_context(open_crawlbase_double(browser=executable))
            variables = dict(double.environ)
            say("A loopback double stands in for the Crawlbase API. Nothing is billed.")
        await trio.Path(folder / "urls.txt").write_text("\n".join(shop.urls) + "\n")
        arguments = ["crawl", "urls.txt", "--backend", backend, "-o", "pages.jsonl"]
        command = shlex.join([_program(), *arguments])
        say(f"\n$ {command}")
        crawl = await trio.run_process(
            [sys.executable, "-m", "trawl", *arguments],
            cwd=folder,
            env=environ | variables | {"TRAWL_BROWSER": str(executable)},
            check=False,
        )
        if crawl.returncode == 0:
            lines = (await trio.Path(folder / "pages.jsonl").read_bytes()).splitlines()
            say(f"\nThe first of the {len(lines)} records in pages.jsonl:")
            for record in map(json.loads, lines[:_SHOWN]):
                say(f"  {record['status']}  {record['url']}  {record['title']}")
            token = ", set CRAWLBASE_JS_TOKEN" if variables else ""
            say(f"\nPut your own URLs in urls.txt{token} and run:\n  {command}")
        if serve:
            say(f"\nThe shop stays open until Ctrl-C. Its URLs are in {folder / 'urls.txt'}.")
            await trio.sleep_forever()
        return crawl.returncode


def _program() -> str:
    """How this trawl is started from the user's shell."""
    script = Path(sys.executable).with_name("trawl")
    return "trawl" if shutil.which("trawl") or not script.exists() else str(script)
