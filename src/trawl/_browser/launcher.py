"""Launching browsers with the best isolation that works on this system."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from trawl._browser.browser import Browser, launch
from trawl._browser.errors import SandboxError, StartError
from trawl._browser.privileges import Isolation, best_isolation

_WITHOUT_SANDBOX = (
    "Chromium runs as an unprivileged user but without its sandbox, which this system forbids. "
    "Allow user namespaces; in Docker, with --security-opt seccomp=unconfined."
)
_AS_ROOT = (
    "Chromium runs as root and without its sandbox, because {}. "
    "Run trawl as another user to crawl sites that you do not trust."
)

logger = logging.getLogger("trawl")


class Launcher:
    """Starts one renderer's browsers. The first that starts settles the isolation of all.

    Only root ever gets less than the sandbox, and is then warned.
    """

    def __init__(self, executable: Path, memory: int) -> None:
        self._executable = executable
        self._memory = memory
        self._isolation = best_isolation()
        self._settled = False
        self._lock = trio.Lock()
        self.warning: str | None = None
        if self._isolation is Isolation.NONE:
            self.warning = _AS_ROOT.format("this root may not run programs as another user")

    @asynccontextmanager
    async def launch(self, *, images: bool) -> AsyncIterator[Browser]:
        async with AsyncExitStack() as stack:
            browser = None
            async with self._lock:
                if not self._settled:
                    browser = await self._launch_first(stack, images)
            yield browser or await self._launch(stack, images, self._isolation)

    async def _launch(self, stack: AsyncExitStack, images: bool, isolation: Isolation) -> Browser:
        return await stack.enter_async_context(
            launch(self._executable, images=images, memory=self._memory, isolation=isolation)
        )

    async def _launch_first(self, stack: AsyncExitStack, images: bool) -> Browser:
        isolation, warning, failed_before = self._isolation, self.warning, False
        while True:
            try:
                browser = await self._launch(stack, images, isolation)
            except StartError as error:
                if not isolation.has_own_user:
                    raise
                if isinstance(error, SandboxError) and isolation.has_sandbox:
                    isolation, warning = Isolation.OWN_USER, _WITHOUT_SANDBOX
                elif not failed_before:  # one unlucky start is no reason to give up anything
                    failed_before = True
                elif isolation.has_sandbox:
                    isolation, warning = Isolation.OWN_USER, _WITHOUT_SANDBOX
                else:
                    why = f'it does not start as another user ("{error.last_words}")'
                    isolation, warning = Isolation.NONE, _AS_ROOT.format(why)
            else:
                self._isolation, self.warning, self._settled = isolation, warning, True
                if warning is not None:
                    logger.warning("%s", warning)
                return browser
