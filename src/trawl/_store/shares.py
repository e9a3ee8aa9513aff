"""Dividing claims among hosts. No I/O."""

import collections
from collections.abc import Mapping, Sequence


def share(count: int, room: Mapping[str, int], preferred: Sequence[str]) -> dict[str, int]:
    """One claim for each mention in `preferred`, then one for each host in turn."""
    taken: collections.Counter[str] = collections.Counter()
    turn = [host for host in preferred if host in room]
    # The hosts that have waited longest come before a second helping for the preferred.
    others = sorted(room, key=set(turn).__contains__)
    while count and (turn or others):
        for host in turn:
            if count and taken[host] < room[host]:
                taken[host] += 1
                count -= 1
        turn = others = [host for host in others if taken[host] < room[host]]
    return dict(taken)
