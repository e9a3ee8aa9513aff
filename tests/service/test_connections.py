"""Hypercorn's part for one connection, as the service runs it."""

import trio
from trio_websocket import open_websocket

from trawl._service.connections import ConnectionServer


async def test_both_ends_may_close_a_websocket_at_once(nursery):
    errors = []

    async def app(scope, receive, send):
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": "done"})
        for _ in range(int(scope["query_string"])):
            await trio.lowlevel.checkpoint()
        try:
            await send({"type": "websocket.close"})
        except Exception as error:
            errors.append(error)

    server = ConnectionServer(app)
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, server.handle, [listener])
    port = listener.socket.getsockname()[1]
    for steps in [*range(20)] * 20:  # now and then, the two closes cross
        async with open_websocket("127.0.0.1", port, f"/?{steps}", use_ssl=False) as client:
            assert await client.get_message() == "done"
    await server.close_when_idle()
    assert errors == []
