from contextlib import AsyncExitStack

import httpx
import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from tests.report.making import sample
from trawl import SetupError
from trawl._config.settings import Address, WatchSettings
from trawl._report import metrics


@pytest.fixture
async def address():
    async def starting():
        return None

    async with metrics.serve_metrics(Address("127.0.0.1", 0), starting) as bound:
        yield bound


async def ask(address, path="/healthz", method="GET"):
    async with httpx.AsyncClient(trust_env=False) as client:
        return await client.request(method, f"http://{address}{path}")


@pytest.mark.parametrize(
    ("given", "meant"),
    [(9100, "127.0.0.1:9100"), ("0.0.0.0:80", "0.0.0.0:80"), ("[::1]:1", "[::1]:1")],
)
def test_a_port_alone_is_on_loopback(given, meant):
    assert str(WatchSettings(metrics=given).metrics) == meant


@pytest.mark.parametrize("given", ["", "localhost", ":9100", "65536", "::1:80", "http://a:1", "９"])
def test_what_is_no_address_is_refused(given):
    with pytest.raises(SetupError, match="a port, or a host and a port"):
        WatchSettings(metrics=given)


async def test_it_answers_while_the_run_starts(address):
    assert (await ask(address)).text == "ok\n"
    assert (await ask(address, method="HEAD")).status_code == 200
    assert "trawl_info{version=" in (await ask(address, "/metrics?x=1")).text
    assert (await ask(address, "/")).status_code == 404
    assert (await ask(address, "/metrics", "POST")).status_code == 405


async def test_idle_and_garbled_clients_do_not_keep_a_health_check_out(address):
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(await trio.open_tcp_stream(*address))
            for _ in range(metrics.MAX_CLIENTS + 5)
        ]
        await clients[-1].send_all(b"\x16\x03\x01 no HTTP\r\n\r\n")
        with trio.fail_after(metrics.CLIENT_TIMEOUT / 2):
            assert await clients[-1].receive_some() == await clients[0].receive_some() == b""
        assert (await ask(address)).status_code == 200


def test_latency_is_a_cumulative_histogram():
    text = metrics.exposition(sample(done=5)).decode()
    [family] = [f for f in text_string_to_metric_families(text) if f.type == "histogram"]
    found = {each.labels.get("le", each.name): each.value for each in family.samples}
    assert (found["0.5"], found["1.0"], found["2.5"], found["+Inf"]) == (0, 5, 5, 5)
    assert (found["trawl_fetch_seconds_count"], found["trawl_fetch_seconds_sum"]) == (5, 4)


async def test_a_host_that_is_no_name_is_refused():
    with pytest.raises(SetupError, match="name was not found"):
        async with metrics.serve_metrics(Address("a..b", 0), None):
            pass
