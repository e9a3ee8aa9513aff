"""A running service, from its checks at the start to its drain."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from trawl._api.scraper import Scraper, open_scraper
from trawl._config.settings import Address
from trawl._model.errors import ConfigError, SetupError
from trawl._model.nurseries import open_background
from trawl._net.listening import listen
from trawl._service.access import is_loopback
from trawl._service.connections import ConnectionServer
from trawl._service.folder import JobFolder
from trawl._service.jobs import JobManager
from trawl._service.middleware import RequestGuard
from trawl._service.routes import Endpoints
from trawl._service.settings import DRAIN_TIMEOUT, KEY_VARIABLE, ServiceSettings

_TIME_TO_REFUSE = 1.0  # for the requests that outlast the drain


class Service:
    """Made by `open_service`, already listening."""

    def __init__(
        self,
        nursery: trio.Nursery,
        listeners: list[trio.SocketListener],
        scraper: Scraper,
        folder: JobFolder,
        settings: ServiceSettings,
        key: str | None,
    ) -> None:
        self.address = Address(*listeners[0].socket.getsockname()[:2])
        self.resumed = 0  # jobs
        self._nursery = nursery
        self._listeners = listeners
        self._jobs = JobManager(nursery, scraper, folder, settings.max_jobs, self._fail)
        endpoints = Endpoints(scraper, self._jobs, settings.max_queue)
        self._guard = RequestGuard(endpoints.router(), key, endpoints.responses, self._fail)
        self._connections = ConnectionServer(self._guard)
        self._stopping = trio.Event()
        self._failure: SetupError | None = None

    def stop(self) -> None:
        """Take no more requests, and finish those that are open."""
        self._stopping.set()

    async def run(self) -> None:
        """Serve until it is stopped. Raises BrowserError if the machine can run no browser."""
        try:
            async with open_background() as accepting:
                accepting.start_soon(self._jobs.keep_removing_expired)
                accepting.start_soon(self._accept)
                await self._stopping.wait()
            with trio.move_on_after(DRAIN_TIMEOUT):
                async with trio.open_nursery() as draining:
                    draining.start_soon(self._jobs.stop)
                    await self._connections.close_when_idle()
            self._guard.give_up()
            with trio.move_on_after(_TIME_TO_REFUSE):
                await self._connections.close_when_idle()
        finally:
            self._connections.drop_all()
        if self._failure is not None:
            raise self._failure

    async def _accept(self) -> None:
        handle = self._connections.handle
        await trio.serve_listeners(handle, self._listeners, handler_nursery=self._nursery)

    def _fail(self, error: SetupError) -> None:
        self._failure = self._failure or error
        self.stop()


@asynccontextmanager
async def open_service(
    settings: ServiceSettings, scraper_options: Mapping[str, object]
) -> AsyncIterator[Service]:
    """Whatever is wrong with the key, the port, the browser or the folder is an error here."""
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    if key is not None and not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{KEY_VARIABLE} must be one line of ASCII text, to fit in a header.")
    if key is None and not is_loopback(settings.host):
        raise ConfigError(
            f"On {settings.host}, others could use the service. Set {KEY_VARIABLE} to a long "
            "random key, or drop --host."
        )
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        address = Address(settings.host.strip("[]"), settings.port)
        opened = await listen(
            address, failure="The service cannot listen on", remedy="Change --port or --host."
        )
        listeners = [await enter(listener) for listener in opened]
        scraper = await enter(open_scraper(scraper_options, allow_private=settings.allow_private))
        folder = JobFolder(settings.jobs, settings.expire_after)
        service = Service(await enter(open_background()), listeners, scraper, folder, settings, key)
        service.resumed = await service._jobs.resume_all()
        yield service
