"""The same tests on both transports, against a real browser."""

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from tests.browsers import descendants
from trawl import _cdp as cdp
from trawl._browser.process import launch
from trawl._browser.process.install import find_browser
from trawl._browser.process.privileges import best_isolation
from trawl._cdp import CdpError, Gone, PipeTransport


@pytest.fixture(params=["pipe", "websocket"])
async def link(request, monkeypatch):
    monkeypatch.setattr(launch, "HAS_PIPES", request.param == "pipe")
    async with (
        launch.open_process(find_browser(None), images=True, isolation=best_isolation()) as browser,
        browser.open_transport(30) as transport,
        cdp.open_connection(transport) as link,
    ):
        yield link


async def new_tab(link):
    target = (await link.browser.call("Target.createTarget", url="about:blank"))["targetId"]
    return target, await link.attach(target)


async def evaluate(tab, expression):
    reply = await tab.call("Runtime.evaluate", expression=expression, awaitPromise=True)
    return reply["result"].get("value")


async def wait_for_ever(tab, outcome):
    with pytest.raises(Gone, match=outcome):
        await evaluate(tab, "new Promise(() => {})")


@pytest.mark.slow
async def test_replies_find_their_calls(link):
    tabs, answers = [(await new_tab(link))[1] for _ in range(2)], {}

    async def ask(n):
        answers[n] = await evaluate(tabs[n % 2], f"new Promise(r => setTimeout(r, {40 - n}, {n}))")

    async with trio.open_nursery() as nursery:
        for n in range(40):
            nursery.start_soon(ask, n)
    assert answers == {n: n for n in range(40)}
    with pytest.raises(CdpError, match=r"No\.such"):
        await link.browser.call("No.such")


@pytest.mark.slow
async def test_large_and_malformed_text_gets_through(link):
    _, tab = await new_tab(link)
    assert await evaluate(tab, "'日'.repeat(2e6)") == "日" * 2_000_000
    assert await evaluate(tab, "'a' + '😀'[0] + '😀'") == "a\ufffd😀"


@pytest.mark.slow
async def test_a_cancelled_call_leaves_the_link_whole(link):
    _, tab = await new_tab(link)
    with trio.move_on_after(0.001):
        await evaluate(tab, f"new Promise(() => '{'x' * 3_000_000}')")
    assert await evaluate(tab, "1") == 1


@pytest.mark.slow
async def test_a_closed_target_fails_its_calls_and_no_others(link):
    (target, tab), (_, other) = await new_tab(link), await new_tab(link)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait_for_ever, tab, "closed")
        await evaluate(tab, "1")
        await link.browser.call("Target.closeTarget", targetId=target)
    await wait_for_ever(tab, "closed")
    assert await evaluate(other, "1") == 1


@pytest.mark.slow
async def test_a_dropped_link_fails_calls_and_listeners(link):
    _, tab = await new_tab(link)
    with tab.listen({"Page.loadEventFired"}) as listener:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait_for_ever, tab, None)
            await evaluate(tab, "1")
            descendants("browser")[0].kill()
        with pytest.raises(Gone):
            await listener.wait()
    await link.dropped.wait()


@pytest.mark.slow
async def test_a_slow_listener_blocks_nobody_and_loses_nothing_quietly(link, monkeypatch):
    monkeypatch.setattr(cdp, "MAX_BACKLOG", 300)
    _, tab = await new_tab(link)
    await tab.call("Runtime.enable")
    events = {"Runtime.consoleAPICalled"}
    with tab.listen(events) as slow, tab.listen(events) as quick:
        for _ in range(2):
            await evaluate(tab, "for (let i = 0; i < 200; i++) console.log(i)")
            assert [event["args"][0]["value"] for _, event in quick.drain()] == list(range(200))
        assert len(list(slow.drain())) == 300
        with pytest.raises(Gone, match="more events"):
            await slow.wait()


@given(st.lists(st.binary().map(lambda data: data.replace(b"\0", b""))), st.integers(1, 20))
def test_the_pipe_keeps_messages_whole_however_they_are_cut(messages, size):
    async def check():
        async def pump():
            trio.testing.memory_stream_pump(sending, receiving, max_bytes=size)

        sending, receiving = trio.testing.MemorySendStream(), trio.testing.MemoryReceiveStream(pump)
        pipe = PipeTransport(sending, receiving)
        for message in messages:
            await pipe.send(message)
        assert [await pipe.receive() for _ in messages] == messages

    trio.run(check)
