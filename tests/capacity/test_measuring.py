import subprocess
import sys

import attrs
import pytest

from trawl import Outcome, Reason
from trawl._api.plans import propose
from trawl._browser.process.resources import measure_usage
from trawl._model.statistics import Ending, PoolStatistics, Sample, Usage
from trawl.capacity import _measuring

MB = 2**20


def measure(*runs):
    return _measuring.measure(runs, tab_life=50)


def run(pages=200, *, sessions=4, seconds=2.0, starved=0.0, growth=0, backend="local", **usage):
    """A page takes 0.1 s of CPU. Starting costs 3 s and 200 MB, and a session 1 s and 30 MB."""

    def sample(done):
        live = sessions if done else 0
        fetching = done * (seconds + starved) + live
        pool = PoolStatistics(
            ceiling=sessions, live=live, in_use=live, waiting=0, peak_in_use=live, created=live,
            recycled={}, utilization=1,
        )  # fmt: skip
        used = Usage(
            cores=2,
            cpu_seconds=3 + live + done * 0.1,
            memory=(120 + live * 30 + growth * (done % (50 * sessions + 1))) * MB,
            shared_memory=(80 if done else 50) * MB,
            processes=8,
            ran_seconds=done * 0.05,
            starved_seconds=done * starved,
        )
        return Sample(
            worker="w", at=0, elapsed=fetching / sessions, is_last=done == pages,
            endings=(Ending(backend, Outcome.OK, None, done),), latency=(done,),
            fetch_seconds=fetching, retries=0, crashes=0, pending=pages - done, in_flight=live,
            concurrency=sessions, pool=pool if backend == "local" else None, billed_calls=0,
            free_calls=0, usage=attrs.evolve(used, **usage),
        )  # fmt: skip

    return [sample(done) for done in range(0, pages + 1, 10)]


def values(measurement):
    return {name: estimate.value for name, estimate in measurement.estimates.items()}


def test_starting_up_is_not_charged_to_the_pages():
    found = measure(run())
    assert values(found) == {
        "seconds_per_page": 2,
        "cpu_seconds_per_page": 0.1,
        "session_ram_mb": 30,
        "failure_rate": 0,
    }
    assert (found.fixed_ram_mb, found.notes) == (200, ())


def test_time_starved_of_cpu_is_left_out():
    found = measure(run(seconds=0.5, starved=0.3))
    assert attrs.astuple(found.seconds_per_page) == (0.5, 0.2, 0.5)
    assert "short of CPU" in found.notes[0]


def test_waits_side_by_side_do_not_make_a_page_quicker_than_its_cpu():
    assert measure(run(seconds=-0.2, starved=1)).seconds_per_page.value == 0.1


def test_the_queue_for_the_event_loop_is_starvation_too():
    found = measure(run(sessions=16, backend="http"))  # 80% busy
    assert (found.seconds_per_page.value, found.cores) == (1.6, 1)


def test_a_session_is_sized_for_a_tab_that_is_fully_grown():
    young, old = (measure(run(pages, sessions=20, growth=2)) for pages in (200, 3000))
    assert attrs.astuple(young.session_ram_mb) == (130, 50, 130)
    assert attrs.astuple(old.session_ram_mb) == (130, 130, 130)


def test_runs_count_by_their_pages():
    found = measure(run(320, seconds=1), run(120, seconds=5), run(0))
    assert (found.attempts, attrs.astuple(found.seconds_per_page)) == (440, (2, 1, 5))


def test_retries_and_failures_are_failed_attempts_and_skipped_urls_are_not():
    endings = (
        Ending("local", Outcome.FAILED, Reason.TIMEOUT, 10),
        Ending("local", Outcome.BLOCKED, Reason.CHALLENGE, 10),
        Ending(None, Outcome.SKIPPED, Reason.ROBOTS, 500),
    )
    hopeless = [attrs.evolve(run(50)[-1], endings=endings, retries=30)]
    assert measure(hopeless) is None
    rate = measure(run(), hopeless).failure_rate
    assert attrs.astuple(rate) == pytest.approx((0.2, 0.155, 0.254), abs=0.001)


@pytest.mark.parametrize(
    ("samples", "why"),
    [
        (run(backend="managed"), "managed API"),
        (run(processes=1), "not one that trawl started"),
        (run()[-1:], "over too soon"),
    ],
)
def test_usage_that_says_nothing_of_a_browser_is_not_used(samples, why):
    found = measure(samples)
    assert why in found.notes[0]
    proposal = propose(found, {"sessions": 10})
    assert proposal.sources["seconds_per_page"] == "measured"
    assert proposal.sources["session_ram_mb"] == "assumed"
    assert (proposal.inputs.node_cores, proposal.forecast) == (None, None)


def test_own_runs_are_preferred_to_managed_ones():
    assert measure(run(1000, backend="managed", seconds=9), run()) == measure(run())


def test_a_forecast_is_bound_by_sessions_then_by_cpu():
    few, many = (propose(measure(run()), {"sessions": sessions}) for sessions in (10, 100))
    assert attrs.astuple(few.forecast) == (5, 500)
    assert attrs.astuple(many.forecast) == (20, 3200)
    assert (many.plan.bound_by, many.plan.nodes) == ("cpu", 3)


def test_what_is_given_beats_what_was_measured():
    proposal = propose(measure(run()), {"sessions": 10, "seconds_per_page": 4, "node_cores": 16})
    assert (proposal.plan.pages_per_day, proposal.plan.cpu_bound_sessions_per_node) == (
        216_000,
        640,
    )
    assert proposal.sources["seconds_per_page"] == "given"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.slow
def test_waits_for_a_core_are_counted_and_outlast_their_processes():
    spin = (
        "import os, sys, time; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); input()\n"
        "while time.process_time() < 0.2: pass\n"
        "print(flush=True); sys.stdin.read()"
    )
    before = measure_usage()
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    rivals = [subprocess.Popen([sys.executable, "-c", spin], bufsize=0, **pipes) for _ in range(3)]
    for rival in rivals:
        rival.stdin.write(b"\n")
    for rival in rivals:
        rival.stdout.readline()
    during = measure_usage()
    for rival in rivals:
        rival.communicate()
    assert during.ran_seconds - before.ran_seconds > 0.5
    assert measure_usage().starved_seconds >= during.starved_seconds > before.starved_seconds + 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.slow
def test_memory_that_a_fork_inherits_is_counted_once():
    forks = (
        "import os, sys; held = b'x' * 100 * 2**20; os.fork(); os.fork()\n"
        "print(flush=True); sys.stdin.read()"
    )
    before = measure_usage()
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", forks], **pipes) as family:
        family.stdout.read(4)
        during = measure_usage()
        family.communicate()
    assert 50 * MB < during.memory - before.memory < 200 * MB


def test_pages_that_auto_holds_count_when_they_are_fetched_and_its_learning_does_not():
    def as_on_auto(sample):
        done, held = sample.done, sample.done % 50
        used = attrs.evolve(sample.usage, cpu_seconds=done * 0.1 + min(done, 150) * 0.3)
        ended = {"latency": (done - held,), "fetch_seconds": (done - held) * 2.0}
        return attrs.evolve(sample, held=held, usage=used, **ended)

    found = measure([as_on_auto(sample) for sample in run(600)])
    assert found.cpu_seconds_per_page.value == pytest.approx(0.1)
    assert found.seconds_per_page.value == pytest.approx(2.0)


def test_one_workers_python_bounds_the_forecast():
    samples = [
        attrs.evolve(one, usage=attrs.evolve(one.usage, own_cpu_seconds=one.done * 0.08))
        for one in run(seconds=0.1)
    ]
    forecast = propose(measure(samples), {"sessions": 2}).forecast
    assert forecast.pages_per_second == pytest.approx(1 / 0.08)


def test_a_sample_that_idles_between_its_pages_lowers_the_forecast():
    found = measure([attrs.evolve(one, elapsed=2 * one.elapsed) for one in run()])
    rates = [
        propose(attrs.evolve(found, full_sessions=full), {"sessions": 8}).forecast.pages_per_second
        for full in (None, 4)
    ]
    assert rates == pytest.approx([4, 2])
