"""`trawl fleet` on a real Ray cluster. Every run of it is inside a sandbox."""

import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trio

from tests.cli.running import trawl, until, urls_of, write_list
from tests.fleet.sandbox import can_make_a_sandbox, open_sandbox
from tests.postgres import PASSWORD
from trawl.testing._server import Reply

pytestmark = [
    pytest.mark.skipif(not can_make_a_sandbox(), reason="namespaces need root"),
    pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray needs an older Python"),
]

# One such worker fills a node.
SIZE = ("-c", 2, "--seconds-per-page", 2, "--cpu-seconds-per-page", 1, "--session-ram-mb", 312)


async def submit(postgres, urls, *flags):
    """Returns the job's URL, without the password."""
    write_list(urls)
    job = postgres.job()
    submitted = await trawl("crawl", "urls.txt", "--job", job, "--submit", *flags)
    assert submitted.status == 0, submitted.stderr
    return job.replace(f":{PASSWORD}", "")


@asynccontextmanager
async def open_two_nodes(sandbox):
    script = Path(__file__).with_name("two_nodes.py")
    command = [*sandbox.enter(PGPASSWORD=PASSWORD), "python", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    nodes = await trio.lowlevel.open_process(command, **pipes)
    async with nodes.stdin, nodes.stdout:
        said = b""
        while b"127.0.0.1:" not in said:
            more = await nodes.stdout.receive_some()
            assert more, said
            said += more
        yield said.split()[-1].decode()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == "zombie"
    return True


@pytest.mark.timeout(300)  # dozens of processes start, on cores that other tests keep busy
async def test_a_fleet_outlives_an_interruption_a_killed_actor_and_a_lost_node(postgres, site):
    in_flight, gate = set(), trio.Event()

    async def held(incoming):
        in_flight.add(incoming.target)
        try:
            await gate.wait()
        finally:
            in_flight.discard(incoming.target)
        return Reply("<link rel=icon href=data:,><script>document.title = 6 * 7</script>")

    urls = sorted(f"{site.add('/', held)}?{n}" for n in range(30))
    job = await submit(postgres, urls, "--per-host", 4, "--claim-timeout", 4, "--timeout", 120)
    unrunnable = await submit(postgres, urls, "--backend", "managed")
    ports = postgres.port, int(site.base.rpartition(":")[2])
    async with open_sandbox(*ports) as sandbox, open_two_nodes(sandbox) as address:

        def start_fleet(job, *flags):
            return sandbox.start("fleet", job, *SIZE, *flags, PGPASSWORD=PASSWORD)

        # The nodes have no token.
        async with start_fleet(unrunnable, "--workers", 1) as fleet:
            assert (await fleet.wait()).status == 2
            assert "No worker can run" in fleet.stderr
            assert "CRAWLBASE_JS_TOKEN" in fleet.stderr

        # An interrupted fleet lets its pages end.
        async with start_fleet(job, "--workers", 1) as fleet:
            await until(lambda: len(in_flight) == 2)
            drained = set(in_flight)
            sandbox.processes("trawl fleet")[0].send_signal(signal.SIGTERM)
            await until(lambda: "Stopping" in fleet.stderr)
            await trio.sleep(1)
            gate.set()
            assert (await fleet.wait()).status == 130
            await until(lambda: not sandbox.processes("chrom"))

        # 28 URLs wait, but one host can use 4 sessions: with the margin, 3 workers.
        gate = trio.Event()
        async with start_fleet(job, "--workers", "1:9", "--address", address) as fleet:
            await until(lambda: len(in_flight) == 4)
            await until(lambda: "2 workers running, 1 waiting for a node" in fleet.stderr)
            assert "Each worker asks Ray for 1 CPU and 1.0 GB" in fleet.stderr
            assert "The queue can use 4 sessions" in fleet.stderr

            [raylet] = [
                each
                for each in sandbox.processes("raylet/raylet")
                if "the_worker_node" in " ".join(each.cmdline())
            ]
            node = [raylet, *raylet.children(recursive=True)]
            workers = sandbox.processes("trawl._fleet.actor")
            [on_the_head] = [worker for worker in workers if worker not in node]
            for process in node:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            await until(lambda: len(in_flight) == 2)
            await until(lambda: "1 worker running, 2 waiting for a node" in fleet.stderr)

            orphans = [on_the_head, *on_the_head.children(recursive=True)]
            assert any("chrom" in orphan.name() for orphan in orphans)
            on_the_head.parent().kill()
            gate.set()
            await until(lambda: all(map(is_gone, orphans)))

            assert (await fleet.wait()).status == 0, fleet.stderr
            await until(lambda: not sandbox.processes("chrom"))
        kept_by_ray = [file for file in sandbox.home.rglob("*") if file.is_file()]
        assert any(b"CRAWLBASE_JS_TOKEN" in file.read_bytes() for file in kept_by_ray)
        assert not any(PASSWORD.encode() in file.read_bytes() for file in kept_by_ray)

    records = (await trawl("export", job, env={"PGPASSWORD": PASSWORD})).records
    assert urls_of(records) == urls
    assert {record["title"] for record in records} == {"42"}
    assert sorted(hit.target for hit in site.log if hit.target in drained) == sorted(drained)


async def test_what_cannot_work_is_refused_with_its_remedy(postgres):
    job = await submit(postgres, ["http://127.0.0.1:9/"])
    with_password = job.replace("@", f":{PASSWORD}@")
    refusals = {
        (job,): "--workers 1:20",
        (job, "--workers", "5:2"): "--workers must be MIN:MAX",
        ("pages.trawl", "--workers", 2): "--submit",
        (with_password, "--workers", 2): "PGPASSWORD",
        (job, "--workers", 2, "--from", with_password): "PGPASSWORD",
        (job, "--workers", 2, "--from", job): "nothing to measure",
        (job, "--workers", 2): "No Ray cluster answers on this machine",
        (job, "--workers", 2, "--address", "127.0.0.1:9"): "Connection refused",
    }
    async with open_sandbox(postgres.port) as sandbox:
        for arguments, remedy in refusals.items():
            async with sandbox.start("fleet", *arguments, PGPASSWORD=PASSWORD) as fleet:
                await fleet.wait()
            assert (fleet.status, remedy in fleet.stderr) == (2, True), fleet.stderr
            assert PASSWORD not in fleet.stderr
