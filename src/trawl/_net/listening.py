"""Opening a server's port."""

import os
import socket

import trio

from trawl._config.settings import Address
from trawl._model.errors import ConfigError


async def listen(address: Address, *, failure: str, remedy: str) -> list[trio.SocketListener]:
    """`failure` is the start of the error's message, up to the address."""
    try:
        return await trio.open_tcp_listeners(address.port, host=address.host)
    except (socket.gaierror, UnicodeError):
        why = "The host name was not found"
    except OSError as error:
        why = os.strerror(error.errno or 0)
    raise ConfigError(f"{failure} {address}: {why}. {remedy}")
