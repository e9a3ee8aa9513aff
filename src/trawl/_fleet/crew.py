"""The actors of one fleet. Nothing else in trawl talks to Ray."""

import logging
import math
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import ray
import trio

from trawl._fleet import tether
from trawl._fleet.actor import Exit, WorkerActor
from trawl._fleet.sizing import Size
from trawl._model.errors import SetupError

_SILENCE = 5.0
_REMEDY = "Start one with `ray start --head`, or name its head node with --address HOST:PORT."


@contextmanager
def in_cluster(address: str | None) -> Iterator[None]:
    """Join a running cluster; none is ever started. Leaving it ends the actors."""
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    try:
        if head := re.fullmatch(r"\[?([^/]+?)\]?:([0-9]{1,5})", address):
            # Ray would go on trying for minutes.
            socket.create_connection((head[1], int(head[2])), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        if address == "auto" and isinstance(error, ConnectionError):
            raise SetupError(f"No Ray cluster answers on this machine. {_REMEDY}") from None
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        raise SetupError(f"The Ray cluster cannot be joined: {cause}. {_REMEDY}") from None
    try:
        yield
    finally:
        ray.shutdown()


@attrs.define(eq=False)
class _Member:
    actor: Any
    answer: Any  # these two are Ray's futures
    exit: Any
    heard_at: float = -math.inf
    let_go_at: float = math.inf

    @property
    def has_node(self) -> bool:
        return trio.current_time() - self.heard_at < _SILENCE

    @property
    def is_overdue(self) -> bool:
        """One with no node has nothing to drain, but it may have just been given one."""
        return trio.current_time() - self.let_go_at > (tether.GRACE if self.has_node else 1.0)


class Crew:
    """No call here waits for the cluster."""

    def __init__(self, arguments: Sequence[str], size: Size) -> None:
        self._arguments = arguments
        self._actor: Any = ray.remote(WorkerActor).options(
            num_cpus=size.cores,
            memory=size.memory,
            max_restarts=-1,
            max_task_retries=-1,  # or a restarted actor would stand idle
            max_concurrency=2,  # `work`, and one short call
        )
        self._members: list[_Member] = []

    def __len__(self) -> int:
        """With those that are still draining."""
        return len(self._members)

    @property
    def waiting(self) -> int:
        """For a node. These are what Ray's autoscaler adds nodes for."""
        return sum(not member.has_node for member in self._staying())

    def resize(self, count: int) -> None:
        # Those without a node go first, and then the newest, so that whole nodes fall idle.
        staying = sorted(self._staying(), key=lambda member: not member.has_node)
        for member in staying[count:]:
            member.actor.drain.remote()
            member.let_go_at = trio.current_time()
        for _ in range(count - len(staying)):
            actor = self._actor.remote()
            calls = actor.answer.remote(), actor.work.remote(self._arguments)
            self._members.append(_Member(actor, *calls))

    def call_roll(self) -> list[Exit]:
        """Note who has a node, and clear away who has ended. Returns the exits not asked for."""
        calls = [call for member in self._members for call in (member.answer, member.exit)]
        ready = set(ray.wait(calls, num_returns=len(calls), timeout=0)[0])
        exits = [_exit_of(member) for member in self._staying() if member.exit in ready]
        for member in list(self._members):
            if member.answer in ready:
                member.heard_at, member.answer = trio.current_time(), member.actor.answer.remote()
            if member.exit in ready or member.is_overdue:
                self._members.remove(member)
                ray.kill(member.actor)
        return exits

    def _staying(self) -> list[_Member]:
        return [member for member in self._members if member.let_go_at == math.inf]


def _exit_of(member: _Member) -> Exit:
    try:
        ended: Exit = ray.get(member.exit)
    except ray.exceptions.RayError as error:  # as on a node where trawl is not installed
        return Exit(2, str(error).strip().splitlines()[-1])
    return ended
