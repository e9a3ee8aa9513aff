"""Responses byte by byte. Where a test takes `backend`, Chromium is the reference."""

import gzip
import random
import zlib
from contextlib import asynccontextmanager, suppress

import brotli
import pytest
import trio
import trio.testing
import zstandard

import trawl
from tests.net.world import listening
from trawl import Reason, RenderError, Request
from trawl._net import connection
from trawl._net.http11 import Http11

PAGE = b"<title>T</title><p>page"
OK = b"HTTP/1.1 200 OK\r\n"
HTML = b"Content-Type: text/html\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(PAGE)
CHUNKED = b"Transfer-Encoding: chunked\r\n"
COMPRESS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}


def response(fields=b"", body=PAGE, first=OK):
    return first + fields + HTML + b"\r\n" + body


def chunks(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


ACCEPTED = [
    response(b"X-A : 1 2\r\n" + LENGTH),
    response(b"X-A: 1 2\r\n" + LENGTH).replace(b"\r\n", b"\n"),
    response(b"X-A: 1\r\n \t2\r\n"),
    response(b"X-B: 0\rX-A: 1 2\r\r\n"),
    response(b"junk\r\n X-A: 0\r\n: 0\r\nX A: 0\r\n\xe9: 0\r\nX-A:1 2\r\n"),
    response(b"X-B: \x01\x0b\x7f\xff\r\n"),
    response(b"X-B: %b\r\n" % (b"b" * 250_000)),
    response(first=b"HTTP/1.1 200\r\n"),
    response(first=b"\r\nhttp/1.0   200OK\r\n"),
    response(first=b"HTTP/1.1 OK\r\n"),
    response(first=b"HTTP/2 200\r\n"),
    response(first=b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hint\r\nX-A: 0\r\n\r\n" + OK),
    response(LENGTH + LENGTH, PAGE + b"more"),
    response(b"Content-Length: %d, %d\r\n" % (len(PAGE), len(PAGE))),
    response(b"Content-Length: -1\r\n"),
    response(b"Transfer-Encoding: identity\r\n" + LENGTH),
    response(b"Content-Length: 3\r\nContent-Length: 4\r\n" + CHUNKED + CHUNKED, chunks(PAGE)),
    response(CHUNKED, b"3 ;a=b\n%b\n%X\r\n%b\r\n00\r\njunk\r\n\n" % (PAGE[:3], 20, PAGE[3:])),
    response(b"Content-Encoding: gzip, br\r\n", COMPRESS["gzip, br"](PAGE)),
]
REFUSED = [
    b"",
    PAGE,
    response(b"X-A: \0\r\n"),
    response(b"X-B: %b\r\n" % (b"b" * 270_000)),
    response(LENGTH + b"Content-Length: 3\r\n"),
    response(LENGTH, PAGE[:-1]),
    response(CHUNKED, chunks(PAGE)[:-5]),
    response(CHUNKED, b"0x" + chunks(PAGE)),
    response(CHUNKED, b"3\r\n%b\r\n0\r\n\r\n" % PAGE),
]


@asynccontextmanager
async def answering(replies, *, close=True):
    """/N gets the Nth reply, and None drops the connection. Yields the URLs and the requests."""

    async def serve(stream):
        with suppress(trio.BrokenResourceError):
            async for request in stream:
                if not request.startswith((b"GET", b"POST")):
                    continue
                seen.append((stream, bytes(request)))
                if (reply := replies[int(request.split()[1][1:3])]) is None:
                    return
                await stream.send_all(reply)
                if close:
                    return

    seen = []
    async with listening(serve) as port:
        yield [f"http://127.0.0.1:{port}/{n:02}" for n in range(len(replies))], seen


async def outcomes(backend, replies, *, close=True):
    """For each reply, its page or the reason why there is none."""
    found = []
    async with (
        answering(replies, close=close) as (urls, _),
        trawl.open_renderer(backend, concurrency=1, timeout=10) as renderer,
    ):
        for url in urls:
            try:
                found.append(await renderer.render(Request(url)))
            except RenderError as error:
                found.append(error.reason)
    return found


async def test_malformed_responses_that_are_pages(backend):
    for reply, page in zip(ACCEPTED, await outcomes(backend, ACCEPTED), strict=True):
        assert isinstance(page, trawl.Page), reply[:200]
        assert (page.status, page.text, page.headers.get("x-a", "1 2")) == (200, "page", "1 2")
        assert ("x-a" in page.headers) == (b"X-A" in reply.rpartition(OK)[2])


async def test_malformed_responses_that_are_not(backend):
    assert set(await outcomes(backend, REFUSED)) <= {Reason.CONNECT, Reason.TOO_LARGE}


@pytest.mark.parametrize("reply", [one for one in ACCEPTED[:-1] if len(one) < 1000], ids=len)
async def test_a_response_may_come_a_byte_at_a_time(reply, nursery):
    async def drip():
        await server.receive_some()
        for byte in reply:
            await server.send_all(bytes([byte]))
        await server.aclose()

    client, server = trio.testing.lockstep_stream_pair()
    nursery.start_soon(drip)
    link, body = Http11(client), b""
    assert (await link.request(b"GET", b"/", [], b""))[0] == 200
    while piece := await link.receive():
        body += piece
    assert body == PAGE
    nursery.cancel_scope.cancel()


@pytest.mark.parametrize("coding", COMPRESS)
async def test_a_compressed_body_that_is_cut_short_fails(coding, monkeypatch):
    monkeypatch.setattr(connection, "SURPLUS_TIMEOUT", 0.01)
    whole = COMPRESS[coding](PAGE + random.Random(0).randbytes(5000).hex().encode())
    field, closed, framed = b"Content-Encoding: %b\r\n" % coding.encode(), [], []
    for cut in (whole[:1], whole[: len(whole) // 2], whole[:-1]):
        closed += [response(field, cut), response(field + b"Content-Length: 99999\r\n", cut)]
        framed += [response(field + b"Content-Length: %d\r\n" % len(cut), cut)]
        framed += [response(field + CHUNKED, chunks(cut))]
    assert set(await outcomes("http", [*closed, *framed, response(field, b"")])) == {Reason.CONNECT}
    assert set(await outcomes("http", framed, close=False)) == {Reason.CONNECT}


@pytest.mark.parametrize("close", [True, False])
@pytest.mark.parametrize("coding", COMPRESS)
async def test_a_length_may_give_the_size_before_compression(coding, close):
    bodies = [PAGE + b" " * 5000, PAGE, b""]  # the second grows
    field = b"Content-Encoding: %b\r\nContent-Length: %d\r\n"
    replies = [response(field % (coding.encode(), len(b)), COMPRESS[coding](b)) for b in bodies]
    assert [page.body for page in await outcomes("http", replies * 2, close=close)] == bodies * 2


async def test_a_location_and_cookies_go_back_byte_for_byte(backend, tmp_path):
    cookies = [b"a=caf\xe9", b"b=caf\xc3\xa9", b"\xe9=\xa0x\x85", b"d=x\xc2\xa0"]
    fields = b"".join(b"Set-Cookie: %b\r\n" % one for one in [*cookies, b"bad=\x01", b"\xc3\xb6=2"])
    moved = response(b"Location: /01\xe9\xc3\xa9?\xe9\r\n" + fields, first=b"HTTP/1.1 302 Go\r\n")
    saved = ["utf8=网é\xa0".encode(), b"latin=\xe9\xff"]
    lines = [one.replace(b"=", b"\t") for one in [*saved, "ö=1".encode()]]
    login = tmp_path / "cookies.txt"
    login.write_bytes(
        b"".join(b"127.0.0.1\tFALSE\t/\tFALSE\t4000000000\t%b\n" % one for one in lines)
    )
    async with (
        answering([moved, response()]) as (urls, seen),
        trawl.open_renderer(backend, storage_state=login) as renderer,
    ):
        await renderer.render(Request(urls[0]))
    first, *lines = seen[1][1].split(b"\r\n")
    assert first == b"GET /01%E9%C3%A9?%E9 HTTP/1.1"
    sent = dict(line.partition(b": ")[::2] for line in lines)[b"Cookie"]
    assert set(sent.split(b"; ")) == {*cookies, *saved, "ö=2".encode()}


@pytest.mark.parametrize(
    ("first", "is_kept"),
    [
        (response(LENGTH), True),
        (response(CHUNKED + b"Content-Encoding: br\r\n", chunks(brotli.compress(PAGE))), True),
        (response(LENGTH + b"Connection: Keep-Alive\r\n", first=b"HTTP/1.0 200 OK\r\n"), True),
        (response(LENGTH, first=b"HTTP/1.0 200 OK\r\n"), False),
        (response(LENGTH + b"Connection: close\r\n"), False),
        (response(LENGTH) + response(b"Content-Length: 5\r\n", b"wrong"), False),
        (response(LENGTH, b"", b"HTTP/1.1 304 Same\r\n"), False),
    ],
    ids=range(7),
)
async def test_a_connection_is_kept_only_after_a_clean_end(first, is_kept):
    async with (
        answering([first, response(LENGTH)], close=False) as (urls, seen),
        trawl.open_renderer("http") as renderer,
    ):
        assert [await renderer.render(Request(url)) for url in urls][1].body == PAGE
    assert (seen[0][0] is seen[1][0]) == is_kept


@pytest.mark.parametrize(("method", "times"), [("GET", 2), ("POST", 1)])
async def test_only_a_get_is_sent_again_when_a_kept_connection_drops(method, times):
    async with (
        answering([response(LENGTH), None], close=False) as (urls, seen),
        trawl.open_renderer("http") as renderer,
    ):
        await renderer.render(Request(urls[0]))
        with pytest.raises(RenderError) as caught:
            await renderer.render(Request(urls[1], method=method))
    assert (len(seen) - 1, caught.value.unsent) == (times, False)


@pytest.mark.parametrize("field", [b"Location: ", b"Refresh: 0; url="])
async def test_a_post_that_was_answered_counts_as_sent(backend, closed_port, field):
    first = b"HTTP/1.1 303 Go\r\n" if b"Location" in field else OK
    moved = response(b"%bhttp://127.0.0.1:%d/\r\n" % (field, closed_port), first=first)
    async with answering([moved]) as (urls, _), trawl.open_renderer(backend) as renderer:
        with pytest.raises(RenderError, match="refused") as caught:
            await renderer.render(Request(urls[0], method="POST"))
    assert (caught.value.unsent, caught.value.unreachable) == (False, False)
