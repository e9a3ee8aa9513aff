"""The double, seen on the wire by a client that is not the managed backend."""

import httpx
import pytest
import trio

from trawl._net.tls import tls_context
from trawl.testing._crawlbase import open_crawlbase_double
from trawl.testing._server import Reply, redirect

SCRIPTED = """<body><script>
document.body.append("at" + "-once", document.cookie);
document.cookie = "left=over";
setTimeout(() => document.body.append("so" + "on"), 300);
</script>"""


@pytest.fixture
async def double():
    async with open_crawlbase_double() as double:
        yield double


@pytest.fixture
async def call(double):
    async with httpx.AsyncClient(verify=tls_context(False), trust_env=False, timeout=60) as client:

        async def call(url, *, accept="gzip", **options):
            params = {"token": double.token, "url": url, **options}
            return await client.get(double.url, params=params, headers={"accept-encoding": accept})

        yield call


def triple(response):
    numbers = (response.headers.get(name) for name in ("cb_status", "original_status"))
    return response.status_code, *(number and int(number) for number in numbers)


async def test_the_normal_token_gets_the_bytes_as_sent(call, site, double):
    end = site.add("/end", Reply(b"\xff\x00", content_type="image/png", headers={"etag": "1"}))
    response = await call(site.add("/", redirect("/end")) + "?a=%26&b=+")
    assert (triple(response), response.content) == ((200, 200, 302), b"\xff\x00")
    assert (response.headers["url"], response.headers["pc_status"]) == (end, "200")
    assert response.headers["content-type"] == "image/png"
    assert "original_header_etag" not in response.headers
    assert site.log[0].target == "/?a=%26&b=+"
    assert double.queries == [{"token": double.token, "url": site.base + "/?a=%26&b=+"}]
    assert (await call(end, get_headers="true")).headers["original_header_etag"] == "1"


async def test_it_compresses_only_when_asked(call, site):
    url = site.add("/", "page")
    assert (await call(url)).headers["content-encoding"] == "gzip"
    assert "content-encoding" not in (await call(url, accept="identity")).headers


@pytest.mark.parametrize(
    ("status", "outer", "verdict", "billed"),
    [
        (404, 200, 200, True),
        (410, 200, 200, True),
        (403, 520, 705, False),
        (429, 520, 702, False),
        (503, 520, 704, False),
    ],
)
async def test_a_targets_status(call, site, double, status, outer, verdict, billed):
    response = await call(site.add("/", Reply("words", status)))
    assert triple(response) == (outer, verdict, status)
    assert response.text == ("words" if billed else "")
    assert [entry.billed for entry in double.ledger] == [billed]


@pytest.mark.parametrize(("status", "outer", "verdict"), [(404, 200, 200), (403, 520, 705)])
async def test_behind_redirects_only_the_verdict_is_the_final_pages(
    call, site, status, outer, verdict
):
    site.add("/b", redirect(site.add("/c", Reply("words", status))))
    assert triple(await call(site.add("/a", redirect("/b", 301)))) == (outer, verdict, 301)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"token": "wrong"}, 401),
        ({"url": "no-scheme.invalid"}, 422),
        ({"ajax_wait": "true"}, 403),
        ({"get_headers": "True"}, 400),
        ({"request_headers": "no colon"}, 400),
        ({"screenshot": "true"}, 403),
        ({"pdf": "true"}, 400),
        ({"device": "watch"}, 400),
        ({"format": "json"}, 400),
    ],
)
async def test_a_refusal_has_no_verdict_and_visits_nothing(call, site, double, options, status):
    assert triple(await call(**{"url": site.base, **options})) == (status, None, None)
    assert site.log == double.ledger == []


async def test_credit_is_spent_by_billed_calls_only(call, site, double):
    double.credit = 1
    urls = [site.add("/no", Reply(status=403)), site.add("/", "page"), site.base]
    assert [(await call(url)).status_code for url in urls] == [520, 200, 402]


async def test_no_name_is_looked_up_not_even_after_a_redirect(call, site):
    class Resolver:
        async def getaddrinfo(self, host, *args, **kwargs):
            raise AssertionError(f"{host} was looked up")

    trio.socket.set_custom_hostname_resolver(Resolver())
    assert triple(await call("http://away.invalid/")) == (520, 515, 515)
    assert triple(await call(site.add("/", redirect("http://away.invalid/")))) == (520, 515, 515)


async def test_a_call_over_the_limit_in_flight_is_refused(call, site, double):
    double.concurrency, arrived = 1, trio.Event()

    async def hang(incoming):
        arrived.set()
        await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call, site.add("/", hang))
        await arrived.wait()
        response = await call(site.base)
        nursery.cancel_scope.cancel()
    assert (triple(response), response.json()["limit"]) == ((429, None, None), 1)
    assert response.headers["retry-after"] == response.headers["x-crawlbase-concurrency"] == "1"


async def test_a_call_over_the_rate_is_refused(mock_clock, call, site, double):
    double.rate = 2
    assert [(await call(site.base)).status_code for _ in range(3)] == [200, 200, 429]
    mock_clock.jump(1)
    assert (await call(site.base)).status_code == 200


async def test_a_script_is_played_and_then_the_target_is_visited(call, site, double):
    double.script(200, 503, 200, times=2)
    triples = [triple(await call(site.base)) for _ in range(3)]
    assert triples == [(200, 503, 200), (200, 503, 200), (200, 200, 404)]


@pytest.mark.slow
async def test_only_the_javascript_token_renders_and_it_waits_as_asked(call, site, double):
    url, token = site.add("/", SCRIPTED), double.js_token
    assert (await call(url)).text == SCRIPTED
    assert "at-once" in (await call(url, token=token)).text
    assert "at-oncesoon" in (await call(url, token=token, ajax_wait="true")).text
    slow = site.add("/slow", SCRIPTED.replace("300", "1200"))
    assert "at-oncesoon" in (await call(slow, token=token, page_wait="1500")).text
    assert [entry.javascript for entry in double.ledger] == [False, True, True, True]
