"""Sessions over plain HTTP: cookies and a proxy, which stay together for a while."""

import collections
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import attrs
import trio

from trawl._model.page import Page, is_a_challenge
from trawl._model.request import Request, identity_of
from trawl._model.settings import RendererSettings
from trawl._net.dialler import Dialler, Network
from trawl._net.guard import endpoint_of

if TYPE_CHECKING:
    from trawl._net.cookies import Jar

_IDENTITIES_KEPT = 1024


def burns_its_session(request: Request, page: Page) -> bool:
    """A block does, unless the session is logged in: its successor would be the same user."""
    return request.login is None and (page.status in (403, 429) or is_a_challenge(page))


@attrs.define(eq=False)
class Session:
    jar: "Jar"
    dialler: Dialler
    born: float
    uses: int = 0
    busy: int = 0
    retired: bool = False

    def retire(self) -> None:
        self.retired = True
        self.dialler.retire()


class Sessions:
    """Each host and identity has one, or under load as many as there are proxies."""

    def __init__(self, network: Network, settings: RendererSettings) -> None:
        self._network = network
        self._settings = settings
        self._kept: collections.OrderedDict[Hashable, list[Session]] = collections.OrderedDict()

    @contextmanager
    def serving(self, request: Request) -> Iterator[Session]:
        from trawl._net.cookies import Jar

        identity = (endpoint_of(request.url)[0], identity_of(request))
        self._kept[identity] = sessions = list(filter(self._is_fit, self._kept.pop(identity, ())))
        if len(self._kept) > _IDENTITIES_KEPT:
            self._kept.popitem(last=False)
        if all(one.busy for one in sessions) and len(sessions) < (len(self._network.proxies) or 1):
            dialler = Dialler(self._network)
            sessions.append(Session(Jar(request.login), dialler, trio.current_time()))
        session = min(sessions, key=lambda one: one.busy)
        session.uses += 1
        session.busy += 1
        try:
            yield session
        finally:
            session.busy -= 1

    def _is_fit(self, session: Session) -> bool:
        return (
            not (session.retired or session.dialler.failure)
            and session.uses < self._settings.max_session_uses
            and trio.current_time() - session.born < self._settings.max_session_age
        )
