"""Whose turn it is among the proxies, and what is known of each. No I/O."""

import collections
import math
from collections.abc import Iterable

from trawl._model.proxy import Proxy

REST = 60.0
MOST_UNANSWERED = 3


class Proxies:
    """They take turns, and one that has failed sits out for a while."""

    def __init__(self, proxies: Iterable[Proxy]) -> None:
        self._rests_until = dict.fromkeys(proxies, -math.inf)  # the longest unused first
        self._rejecting: set[Proxy] = set()
        self._unanswered: collections.Counter[Proxy] = collections.Counter()
        self.heard_at = dict(self._rests_until)  # when any byte last came from each
        self.silent_at = dict(self._rests_until)  # when each last left a probe unanswered

    def __len__(self) -> int:
        return len(self._rests_until)

    def take(self, now: float) -> Proxy | None:
        """If all of them rest, the one that has rested longest. None only if there are none."""
        proxy = min(self._rests_until, key=lambda p: max(now, self._rests_until[p]), default=None)
        if proxy is not None:
            self.send_to_the_back(proxy)
        return proxy

    def send_to_the_back(self, proxy: Proxy) -> None:
        self._rests_until[proxy] = self._rests_until.pop(proxy)

    def any_is_fit(self, now: float) -> bool:
        return any(until <= now for until in self._rests_until.values())

    def all_reject_us(self) -> bool:
        return len(self._rejecting) == len(self)

    def was_silent(self, proxy: Proxy) -> bool:
        return self.silent_at[proxy] > self.heard_at[proxy]

    def failed(self, proxy: Proxy, now: float, *, rejected: bool) -> None:
        self._rests_until[proxy] = now + REST
        if rejected:
            self._rejecting.add(proxy)

    def left_unanswered(self, proxy: Proxy, now: float) -> None:
        """The site may be at fault, so it takes several in a row."""
        self._unanswered[proxy] += 1
        if self._unanswered[proxy] >= MOST_UNANSWERED:
            self.failed(proxy, now, rejected=False)

    def worked(self, proxy: Proxy) -> None:
        self._rejecting.discard(proxy)
        del self._unanswered[proxy]
