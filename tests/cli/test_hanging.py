"""A database or a store of bodies that keeps its connection open, and does not answer."""

import os
import signal
from contextlib import contextmanager

import pytest
import trio

import trawl
from tests.cli.running import start, until
from tests.cli.test_worker import submit
from trawl._model.nurseries import open_background
from trawl._store import timeouts


@contextmanager
def frozen(postgres, name):
    """The server's process for the one connection of this name."""
    [(pid,)] = postgres.query(f"SELECT pid FROM pg_stat_activity WHERE application_name = '{name}'")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def job_with_connections_named(postgres, name):
    return postgres.job().replace("#", f"?application_name={name}#")


async def interrupt_twice(command):
    command.signal(signal.SIGTERM)
    await until(lambda: "Stopping" in command.stderr)
    command.signal(signal.SIGTERM)
    await until(lambda: command.status is not None)
    assert (await command.wait()).status == 130, command.stderr


async def test_a_second_signal_ends_a_worker(postgres, stalling):
    await submit(job := postgres.job())
    async with start("worker", job.replace("#", "?application_name=worker#"), "-c", 2) as worker:
        await until(lambda: stalling.waiting == 2)
        with frozen(postgres, "worker"):
            stalling.release()
            await interrupt_twice(worker)


async def test_ctrl_c_ends_a_submit(postgres):
    job = job_with_connections_named(postgres, "submit")
    tasks = f"SELECT 1 FROM trawl_{job.partition('#')[2]}.queue"
    schemas = f"SELECT 1 FROM pg_namespace WHERE nspname = 'trawl_{job.partition('#')[2]}'"
    async with start("crawl", "-", "--job", job, "--submit") as submitting:
        await submitting.process.stdin.send_all(b"http://127.0.0.1/a\n")
        await until(lambda: postgres.query(schemas) and postgres.query(tasks))
        with frozen(postgres, "submit"):
            await submitting.process.stdin.send_all(b"http://127.0.0.1/b\n")
            await trio.sleep(0.2)
            submitting.signal(signal.SIGINT)
            await until(lambda: submitting.status is not None)
    assert (await submitting.wait()).status == 130


@pytest.mark.parametrize("way_out", ["cancel", "raise", "leave, then cancel"])
async def test_a_crawl_that_is_cancelled_or_fails_ends(postgres, stalling, monkeypatch, way_out):
    monkeypatch.setattr(timeouts, "ABORT_GRACE", 0.1)
    name = way_out[:5]
    job, thaw = job_with_connections_named(postgres, name), None
    try:
        with trio.CancelScope() as scope:
            async with trawl.open_crawl(stalling.urls, job=job, backend="http") as crawl:
                await anext(crawl)
                (thaw := frozen(postgres, name)).__enter__()
                stalling.release()
                await trio.sleep(0.2)
                if way_out == "raise":
                    raise KeyError
                scope.relative_deadline = 0.1
                if way_out == "cancel":
                    await trio.sleep_forever()
        assert scope.cancelled_caught
    except KeyError:
        assert way_out == "raise"
    finally:
        thaw.__exit__(None, None, None)


async def test_a_second_signal_ends_a_crawl_whose_bodies_hang(site):
    uploads = []

    async def answer_only_the_marker(stream):
        request = await stream.receive_some()
        if b"trawl-bodies" not in request:
            uploads.append(request)
            await trio.sleep_forever()
        reply = b'HTTP/1.1 200 OK\r\netag: "1"\r\ncontent-length: 0\r\nconnection: close\r\n\r\n'
        await stream.send_all(reply)

    async with open_background() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, answer_only_the_marker, listeners)
        env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": "trawl",
            "AWS_SECRET_ACCESS_KEY": "secret",
        }
        flags = ("--backend", "http", "--job", "j", "--bodies", "s3://pages/a")
        async with start("crawl", site.add("/", "<p>Hi"), *flags, env=env) as crawl:
            await until(lambda: uploads)
            await interrupt_twice(crawl)
