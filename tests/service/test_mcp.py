"""`trawl mcp`, with the SDK's own client: the tools in this process, and the installed command."""

import base64
import functools
import json
import os
import re
import signal
import struct
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
import trio
from mcp import Client, StdioServerParameters

from tests.browsers import eventually
from trawl._api.scraper import open_scraper
from trawl._cli.mcp import mcp
from trawl._mcp import server, tools
from trawl._mcp.parts import text_parts
from trawl._model.errors import ConfigError
from trawl.testing._server import Reply, redirect

ARTICLE = "<p>" + "Hemp rope is laid by hand from three strands, and lasts for years. " * 8 + "</p>"


@asynccontextmanager
async def connect(backend="http", *, allow_private=True, **options):
    options = {"backend": backend, "delay": 0, **options}
    async with (
        open_scraper(options, allow_private=allow_private) as scraper,
        Client(server.new_server(scraper)) as client,
    ):
        yield client


async def text_from(client, tool, url, *, fails=False, **arguments):
    result = await client.call_tool(tool, {"url": url, **arguments})
    assert result.is_error == fails, result
    return result.content[0].text


async def hang(incoming):
    await trio.sleep_forever()


async def test_fetch_gives_main_content_and_warnings(site):
    menu = "".join(f"<li><a href=/{n}>Menu {n}</a>" for n in range(9))
    url = site.add("/", f"<title>Rope</title><nav><ul>{menu}</ul></nav><main>{ARTICLE * 3}</main>")
    gone = site.add("/gone", "<title>Page not found</title><h1>Page not found</h1>")
    data = site.add("/data", Reply('{"a": 1}', content_type="application/json"))
    async with connect() as client:
        text = await text_from(client, "fetch", url)
        assert text.startswith(f"URL: {url}\nTitle: Rope\n\nHemp rope") and "Menu" not in text
        short = site.add("/short", f"<nav><ul>{menu * 5}</ul></nav><main>{ARTICLE}</main>")
        assert "give main_content=false" in await text_from(client, "fetch", short)
        assert "[Menu 8]" in await text_from(client, "fetch", url, main_content=False)
        assert re.search(r"\nWarning: .*\(soft_404\)\n", await text_from(client, "fetch", gone))
        assert await text_from(client, "fetch", data) == f'URL: {data}\n\n{{"a": 1}}'
        site.add(
            "/login", "<title>Log in</title><form><input name=user><input type=password></form>"
        )
        text = await text_from(client, "fetch", site.add("/account", redirect("/login")))
        assert "\nWarning: The site redirected to a login page. (login_page)\n" in text
        assert "has no text" in await text_from(client, "fetch", site.add("/empty", "<p>"))


async def test_a_long_page_comes_in_parts_from_one_load(site):
    sections = (f"<h2>Section {n}</h2>{ARTICLE}<pre>code {n}\n\nend</pre>" for n in range(100))
    url = site.add("/", f"<main>{''.join(sections)}</main>")
    async with connect() as client:
        parts = [await text_from(client, "fetch", url)]
        while following := re.search(r"part=(\d+)\.\]\Z", parts[-1]):
            parts.append(await text_from(client, "fetch", url, part=int(following[1])))
        assert "ends with part 3" in await text_from(client, "fetch", url, part=4, fails=True)
        assert len(site.hits("/")) == 1
        assert "loaded anew" in await text_from(client, "fetch", f"{url}?other", part=2)
    assert [re.search("Part: (.*)", part)[1] for part in parts] == ["1 of 3", "2 of 3", "3 of 3"]
    assert max(map(len, parts)) < tools.PART_SIZE + 300
    found = re.findall(r"## Section (\d+)\n\n.*\n\n```\ncode \1\n\nend\n```", "".join(parts))
    assert found == [str(n) for n in range(100)]


def test_plain_text_is_cut_without_loss():
    assert text_parts("a\n  b\n\n0123456789ab\nc", 7) == ["a\n  b\n\n", "0123456", "789ab\nc"]


async def test_what_is_not_the_page_is_an_error(site, monkeypatch):
    site.add("/robots.txt", Reply("User-agent: *\nDisallow: /secret", content_type="text/plain"))
    cases = {
        site.add("/404", Reply("<p>Stand-in</p>", 404)): "status 404",
        site.add("/500", Reply("<p>Stand-in</p>", 500)): "status 500",
        site.add("/secret", "<p>Stand-in</p>"): "robots",
        site.add("/zip", Reply(b"PK\3\4", content_type="application/zip")): "application/zip",
        site.add("/away", redirect(f"file://{__file__}")): "was not read",
        f"file://{__file__}": "only http and https",
        f"{site.base}/404".replace("//", "//ada:hunter2@"): "status 404",
    }
    async with connect() as client:
        for url, complaint in cases.items():
            for tool, arguments in [("fetch", {}), ("extract", {"fields": {"a": "p"}})]:
                text = await text_from(client, tool, url, fails=True, **arguments)
                assert complaint in text and not re.search("Stand-in|hunter2", text)
        assert "takes url, wait_for" in await text_from(client, "fetch", "a", page=2, fails=True)
        assert "use one of fetch" in await text_from(client, "crawl", "a", fails=True)
    assert not site.hits("/secret")
    monkeypatch.setattr(server, "LONGEST_WAIT", -29.95)
    async with connect() as client:
        assert "no answer" in await text_from(client, "fetch", site.add("/", hang), fails=True)


async def test_private_addresses_are_refused_by_every_tool(site):
    url = site.add("/", ARTICLE)
    async with connect(allow_private=False) as client:
        for tool, more in [("fetch", {}), ("map", {}), ("extract", {"fields": {"a": "p"}})]:
            assert "--allow-private" in await text_from(client, tool, url, fails=True, **more)
    assert not site.hits("/") and not site.hits("/robots.txt")


async def test_map(site):
    url = site.add("/", "<title>Home</title><a href=/a>To a</a><a href=/b></a>")
    async with connect() as client:
        assert json.loads(await text_from(client, "map", url, limit=2)) == {
            "links": [{"url": url, "title": "Home"}, {"url": f"{url}a", "title": "To a"}],
            "warnings": ["The list ends at the limit of 2 URLs."],
        }
        assert "404" in await text_from(client, "map", f"{url}none/", fails=True)


async def test_extract(site, monkeypatch):
    monkeypatch.setattr(tools, "MAX_ITEMS_SIZE", 200)
    url = site.add("/", "".join(f"<li><a href=/{n}>Rope {n}</a>" for n in range(4)) + ARTICLE)
    rows = {"each": "li", "fields": {"name": "a", "link": "a@href", "price": ".price"}}
    async with connect() as client:
        extract = functools.partial(text_from, client, "extract", url)
        first, rest = [json.loads(await extract(**rows, offset=offset)) for offset in (0, 2)]
        assert first["items"] + rest["items"] == [
            {"name": f"Rope {n}", "link": f"{url}{n}", "price": None} for n in range(4)
        ]
        assert rest["warnings"] == ["The selector .price matched nothing."]
        assert (first["total"], first["warnings"][1][-9:]) == (4, "offset=2.")
        long = json.loads(await extract(fields={"text": "p"}))
        assert len(long["items"][0]["text"]) <= 200 and "were cut" in long["warnings"][0]
        assert "field a must be a CSS" in await extract(fields={"a": "a["}, fails=True)
        assert "plain word" in await extract(fields={"a=b": "a"}, fails=True)


@pytest.mark.slow
async def test_a_screenshot_is_bounded(site, shared_browser):
    async def picture_of(height):
        url = site.add(f"/{height}", f"<body style='margin:0;height:{height}px'>Rope")
        result = await client.call_tool("screenshot", {"url": url, "full_page": True})
        image, note = result.content
        return image.mime_type, base64.b64decode(image.data), note.text

    async with connect("local", concurrency=1) as client:
        kind, data, _ = await picture_of(1000)
        assert (kind, struct.unpack(">II", data[16:24])) == ("image/png", (1280, 1000))
        kind, data, note = await picture_of(8001)
        assert (kind, data[:2]) == ("image/jpeg", b"\xff\xd8") and "top 4,096 pixels" in note
        assert struct.pack(">HH", 4096, 1280) in data


async def test_the_installed_command(installed_trawl, site):
    script = "out.textContent = `Cookies: [${document.cookie}]`; document.cookie = 'a=1'"
    url = site.add("/", f"<p id=out></p><script>{script}</script>")
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    arguments = ["mcp", "--allow-private"]
    command = StdioServerParameters(command=str(installed_trawl), args=arguments, env=environ)
    before = set(psutil.Process().children(recursive=True))
    async with Client(command) as client:
        listed = (await client.list_tools()).tools
        assert [tool.name for tool in listed] == ["fetch", "map", "extract", "screenshot"]
        started = set(psutil.Process().children(recursive=True)) - before
        for _ in range(2):
            found = json.loads(await text_from(client, "extract", url, fields={"p": "p"}))
            assert found["items"] == [{"p": "Cookies: []"}]
        assert "\n\nCookies: " in await text_from(client, "fetch", url)
        assert json.loads(await text_from(client, "map", url))["links"] == [{"url": url}]
        image = (await client.call_tool("screenshot", {"url": url})).content[0]
        assert struct.unpack(">II", base64.b64decode(image.data)[16:24]) == (1280, 720)
    assert len(started) > 2
    await eventually(lambda: not any(process.is_running() for process in started))


@pytest.mark.parametrize("end", ["stdin", "SIGTERM"])
async def test_it_ends_cleanly_during_a_call(installed_trawl, site, end):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    call = {"name": "fetch", "arguments": {"url": site.add("/", hang)}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello | {"clientInfo": call | {"version": ""}}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    command = [installed_trawl, "mcp", "--allow-private", "--backend=http", "--timeout=600"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)
        while not site.hits("/") and process.poll() is None:
            await trio.sleep(0.01)
        if end == "stdin":
            process.stdin.close()
        else:
            process.send_signal(signal.SIGTERM)
        assert await trio.to_thread.run_sync(process.wait) == 0
        replies = [json.loads(line) for line in process.stdout]
        assert (replies[0]["result"]["serverInfo"]["name"], process.stderr.read()) == ("trawl", "")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    with pytest.raises(ConfigError, match=r"pip install 'trawl\[mcp\]'"):
        mcp.main([], standalone_mode=False)
