"""Bodies that are cut short, and servers that go away, give a failure and never half a page."""

import functools
import gzip
import hashlib
import json
import socket
import ssl
import zlib
from contextlib import suppress

import brotli
import pytest
import trio
import trustme
import zstandard

import trawl
from tests.browsers import browser_elsewhere
from trawl import RenderError, Request

WORDS = [hashlib.md5(b"%d" % n).hexdigest() for n in range(200)]
BODIES = {
    "text/html": f"<html><body><p>{'</p><p>'.join(WORDS)}</p></body></html>".encode(),
    "text/csv": "\n".join(WORDS).encode(),
    "application/json": json.dumps(WORDS).encode(),
}
CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "identity": bytes,
}


def response(kind, coding="identity", framing="length", *, cut=False, body=None):
    body = BODIES[kind] if body is None else body
    wire = CODINGS[coding](body)
    sent = wire[: len(wire) // 2] if cut else wire
    lengths = {"length": len(sent), "promised": len(wire), "inflated": len(body)}
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-encoding: {coding}\r\n"
    if framing in lengths:
        head += f"content-length: {lengths[framing]}\r\n"
    elif framing != "close":
        head += "transfer-encoding: chunked\r\n"
        sent = b"%x\r\n%b\r\n" % (len(sent), sent) + (b"0\r\n\r\n" * (framing == "chunked"))
    return f"{head}cache-control: max-age=60\r\nconnection: close\r\n\r\n".encode() + sent


class RawSite:
    """Each path gives its answers in turn, and then the last again. A function gets the stream."""

    def __init__(self, tls):
        self.tls, self.answers, self.heads = tls, {}, []
        self.listening = trio.CancelScope()

    def add(self, *answers):
        path = f"/{len(self.answers)}"
        self.answers[path] = list(answers)
        return self.base + path

    async def listen(self, nursery, task_status):
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self.base = f"http{'s' * bool(self.tls)}://127.0.0.1:{listener.socket.getsockname()[1]}"
        task_status.started()
        with self.listening:
            await trio.serve_listeners(self.answer, [listener], handler_nursery=nursery)

    async def answer(self, stream):
        if self.tls:
            stream = trio.SSLStream(stream, self.tls, server_side=True, https_compatible=True)
        with suppress(trio.BrokenResourceError, IndexError, KeyError):
            head = bytes(await stream.receive_some())
            answers = self.answers[head.split()[1].decode()]
            self.heads.append(head)
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            await (answer(stream) if callable(answer) else stream.send_all(answer))


@pytest.fixture
async def raw(request, nursery):
    tls = None
    if getattr(request, "param", "http") == "https":
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    site = RawSite(tls)
    await nursery.start(site.listen, nursery)
    return site


@pytest.fixture
async def local(shared_browser):
    async with trawl.open_renderer("local", concurrency=1, insecure=True) as renderer:
        yield renderer


async def failure(renderer, url, **options):
    with pytest.raises(RenderError) as caught:
        await renderer.render(Request(url, **options))
    return caught.value


def page_with(html):
    return response("text/html", body=f"<p>Text</p>{html}".encode())


both_schemes = pytest.mark.parametrize("raw", ["http", "https"], indirect=True)
CUTS = [("gzip", "length"), ("deflate", "chunked"), ("br", "close"), ("zstd", "length")]


@both_schemes
async def test_a_body_that_is_cut_short_fails(raw, local):
    cases = [(kind, *cut) for kind in ("text/html", "text/csv") for cut in CUTS]
    for case in [*cases, ("text/csv", "identity", "unfinished"), ("text/csv", "gzip", "promised")]:
        assert (await failure(local, raw.add(response(*case, cut=True)))).reason == "connect", case


@both_schemes
async def test_the_retry_is_not_given_the_cut_body_from_the_cache(raw, local):
    url = raw.add(response("text/html", "gzip", cut=True), response("text/html", "gzip"))
    assert (await failure(local, url)).reason == "connect"
    assert WORDS[-1] in (await local.render(Request(url))).html


@both_schemes
async def test_a_whole_page_is_fetched_once(raw, local):
    minified = b"<!doctype html><html><title>A</title><p><b>%b</b>" % WORDS[-1].encode()
    answers = [
        *(response("text/html", *way) for way in [*CUTS, ("gzip", "inflated")]),
        response("text/html", "br", body=minified),
        response("application/json", "gzip", "chunked"),
    ]
    for answer in answers:
        assert WORDS[-1].encode() in (await local.render(Request(raw.add(answer)))).body
    assert len(raw.heads) == len(answers)


@both_schemes
async def test_a_whole_file_is_kept_and_asked_for_as_the_session(raw, local):
    first = raw.add(page_with("<script>document.cookie = 'a=1'</script>"))
    await local.render(Request(first, headers={"x-key": "k"}))
    url = raw.add(response("text/csv", "gzip", "chunked"))
    assert (await local.render(Request(url, headers={"x-key": "k"}))).body == BODIES["text/csv"]
    assert [b"a=1" in head and b": k\r" in head for head in raw.heads[1:]] == [True] * (
        2 if raw.tls else 1
    )


async def test_a_server_need_not_close_for_a_length_to_be_judged(raw, local):
    def held_open(*way, **how):
        async def answer(stream):
            await stream.send_all(response("text/html", "gzip", *way, **how))
            await trio.sleep_forever()

        return raw.add(answer)

    assert WORDS[-1] in (await local.render(Request(held_open("inflated")))).html
    tiny = b"<title>A</title><p>It grows by compression.</p>"
    assert (await local.render(Request(held_open("inflated", body=tiny)))).title == "A"
    assert (await failure(local, held_open(cut=True))).reason == "connect"


async def test_a_capture_that_is_cut_short_fails_unless_the_page_called_it_off(raw, local):
    for cut in (CUTS[0], CUTS[-1]):
        api = raw.add(response("application/json", *cut, cut=True))
        url = raw.add(page_with(f"<script>fetch('{api}')</script>"))
        assert (await failure(local, url, capture=["*"])).reason == "connect"

    async def stall(stream):
        await stream.send_all(response("application/json", framing="promised", cut=True))
        await stream.receive_some()

    call = f"fetch('{raw.add(stall)}', {{signal: AbortSignal.timeout(300)}})"
    url = raw.add(page_with(f"<script>{call}.catch(() => document.title = 'A')</script>"))
    assert (await local.render(Request(url, capture=["*"], wait_for="title"))).title == "A"


@pytest.mark.parametrize(
    "tag", ["<script src={}></script>", "<script>fetch('{}')</script>"], ids=["script", "call"]
)
async def test_a_server_that_dies_after_the_document_fails_the_page(raw, local, tag):
    async def die(stream, last_words=b""):
        raw.listening.cancel()
        await trio.sleep(0.05)
        await stream.send_all(last_words)

    page = page_with(tag.format(raw.add(die)))
    # The script's connection is refused, and the call's is closed.
    url = raw.add(functools.partial(die, last_words=page) if "src" in tag else page)
    error = await failure(local, url)
    assert (error.reason, error.unreachable, error.unsent) == ("connect", True, False)


async def test_a_broken_script_fails_the_page_only_if_a_retry_would_help(raw, local):
    once = raw.add(b"", response("text/javascript", body=b"1"))
    error = await failure(local, raw.add(page_with(f"<script src={once}></script>")))
    assert (error.reason, error.unreachable) == ("connect", False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        always = [raw.add(b""), f"http://127.0.0.1:{closed.getsockname()[1]}/"]
        tags = (f"<script src={url}></script><script>fetch('{url}')</script>" for url in always)
        assert (await local.render(Request(raw.add(page_with("".join(tags)))))).status == 200


def gateway_error(status=502, html=""):
    return (
        page_with(html).replace(b"200 OK", b"%d Down" % status).replace(b"max-age=60", b"no-store")
    )


GETS = [
    "<script src={}></script>",
    "<link rel=stylesheet href={}>",
    "<script>fetch('{}')</script>",
]
POST = "<script>fetch('{}', {{method: 'POST'}})</script>"


async def test_a_gateway_error_for_a_resource_fails_the_page_if_it_has_passed(raw, local):
    for tag, status in zip(GETS, (502, 503, 504), strict=True):
        once = raw.add(gateway_error(status), page_with("1"))
        assert (await failure(local, raw.add(page_with(tag.format(once))))).reason == "connect", tag


async def test_a_gateway_error_for_a_resource_fails_the_page_in_an_outage(raw, local):
    for tag in (*GETS, POST):
        url = raw.add(page_with(tag.format(raw.add(gateway_error()))), gateway_error())
        assert (await failure(local, url)).reason == "connect", tag


async def test_a_lost_script_is_asked_for_as_the_page_did_whatever_its_policy(raw, local):
    once = raw.add(gateway_error(), page_with("1"))
    policy = """<meta http-equiv=content-security-policy content="connect-src 'none'">"""
    url = raw.add(
        page_with(policy + "<script>document.cookie='a=1'</script>" + GETS[0].format(once))
    )
    assert (await failure(local, url, headers={"x-key": "k"})).reason == "connect"
    assert [b"a=1" in head and b": k\r" in head for head in raw.heads[1:]] == [True] * 3


async def test_a_remote_browser_also_asks_again_for_a_lost_script(raw, tmp_path):
    async with browser_elsewhere(tmp_path) as address, trawl.open_renderer(cdp=address) as remote:
        once, always = raw.add(gateway_error(), page_with("1")), raw.add(gateway_error())
        broken = page_with(GETS[0].format(always))
        for url in (raw.add(page_with(GETS[0].format(once))), raw.add(broken, gateway_error())):
            assert (await failure(remote, url)).reason == "connect"
        assert (await remote.render(Request(raw.add(broken)))).status == 200


async def test_a_gateway_error_that_a_retry_would_not_fix_leaves_the_page_alone(raw, local):
    always = "".join(tag.format(raw.add(gateway_error())) for tag in GETS)
    posted = POST.format(raw.add(gateway_error(), page_with("1")))
    once = raw.add(gateway_error(), page_with("1"))
    retried = f"<script>fetch('{once}').then(() => fetch('{once}'))</script>"
    for html in (always, posted, retried):
        assert (await local.render(Request(raw.add(page_with(html))))).status == 200, html
    assert (await local.render(Request(raw.add(gateway_error(503, always))))).status == 503


async def test_a_host_that_is_down_is_told_from_a_slow_page(raw):
    async def hang(stream, start=b""):
        await stream.send_all(start)
        await trio.sleep_forever()

    async def signs(url):
        error = await failure(renderer, url)
        return error.reason, error.unreachable, error.silent

    slow = functools.partial(hang, start=response("text/html", framing="promised", cut=True))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        async with trawl.open_renderer("local", concurrency=1, timeout=1.5) as renderer:
            assert await signs(url) == ("connect", True, False)
            assert await signs(raw.add(hang)) == ("timeout", False, True)
            assert await signs(raw.add(slow)) == ("timeout", False, False)
            deaf.listen(0)  # with its one place taken, the kernel ignores further connections
            async with await trio.open_tcp_stream(*deaf.getsockname()):
                assert await signs(url) == ("timeout", True, True)
