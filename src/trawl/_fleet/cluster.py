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

from trawl._fleet.actor import DRAIN_TIMEOUT, WorkerActor, WorkerExit
from trawl._fleet.scaling import WorkerSize
from trawl._model.errors import ConfigError

_PING_TIMEOUT = 5.0
_REMEDY = "Start one with `ray start --head`, or name its head node with --address HOST:PORT."


@contextmanager
def join_cluster(address: str | None) -> Iterator[None]:
    """Join a running cluster; none is ever started. Leaving it ends the actors."""
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    try:
        if head := re.fullmatch(r"\[?([^/]+?)\]?:([0-9]{1,5})", address):
            # Ray would go on trying for minutes.
            socket.create_connection((head[1], int(head[2])), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        if address == "auto" and isinstance(error, ConnectionError):
            raise ConfigError(f"No Ray cluster answers on this machine. {_REMEDY}") from None
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        raise ConfigError(f"The Ray cluster cannot be joined: {cause}. {_REMEDY}") from None
    try:
        yield
    finally:
        ray.shutdown()


@attrs.define(eq=False)
class _ActorHandle:
    """One actor, and the calls to it that are still open."""

    actor: Any
    ping: Any  # these two are Ray's futures
    exit: Any
    answered_at: float = -math.inf
    drained_at: float = math.inf

    @property
    def has_node(self) -> bool:
        return trio.current_time() - self.answered_at < _PING_TIMEOUT

    @property
    def is_overdue(self) -> bool:
        """One with no node has nothing to drain, but it may have just been given one."""
        return trio.current_time() - self.drained_at > (DRAIN_TIMEOUT if self.has_node else 1.0)


class ActorPool:
    """A fleet's actors, which can be resized. No method waits for the cluster."""

    def __init__(self, arguments: Sequence[str], size: WorkerSize) -> None:
        self._arguments = arguments
        self._actor: Any = ray.remote(WorkerActor).options(
            num_cpus=size.cores,
            memory=size.memory,
            max_restarts=-1,
            max_task_retries=-1,  # or a restarted actor would stand idle
            max_concurrency=2,  # `work`, and one short call
        )
        self._handles: list[_ActorHandle] = []

    def __len__(self) -> int:
        """Includes the actors that are still draining."""
        return len(self._handles)

    @property
    def waiting(self) -> int:
        """The actors that have no node yet. Ray's autoscaler adds nodes for them."""
        return sum(not handle.has_node for handle in self._active())

    def resize(self, count: int) -> None:
        # Those without a node go first, and then the newest, so that whole nodes fall idle.
        active = sorted(self._active(), key=lambda handle: not handle.has_node)
        for handle in active[count:]:
            handle.actor.drain.remote()
            handle.drained_at = trio.current_time()
        for _ in range(count - len(active)):
            actor = self._actor.remote()
            calls = actor.ping.remote(), actor.work.remote(self._arguments)
            self._handles.append(_ActorHandle(actor, *calls))

    def poll(self) -> list[WorkerExit]:
        """Ping the actors, and remove those that have ended. Returns the unrequested exits."""
        calls = [call for handle in self._handles for call in (handle.ping, handle.exit)]
        ready = set(ray.wait(calls, num_returns=len(calls), timeout=0)[0])
        exits = [_exit_of(handle) for handle in self._active() if handle.exit in ready]
        for handle in list(self._handles):
            if handle.ping in ready:
                handle.answered_at, handle.ping = trio.current_time(), handle.actor.ping.remote()
            if handle.exit in ready or handle.is_overdue:
                self._handles.remove(handle)
                ray.kill(handle.actor)
        return exits

    def _active(self) -> list[_ActorHandle]:
        return [handle for handle in self._handles if handle.drained_at == math.inf]


def _exit_of(handle: _ActorHandle) -> WorkerExit:
    try:
        ended: WorkerExit = ray.get(handle.exit)
    except ray.exceptions.RayError as error:  # as on a node where trawl is not installed
        return WorkerExit(2, str(error).strip().splitlines()[-1])
    return ended
