import gc
import os
import signal
import subprocess
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import psutil
import pytest
import trio
from hypothesis import HealthCheck, settings

from tests.browsers import SharedBrowsers
from tests.cli import forkserver
from tests.installing import build_wheel, install
from tests.postgres import open_cluster
from trawl._browser.process import browser, keeper
from trawl.testing._server import open_site

# Nothing is timed, since a test shares the cores with other tests' browsers.
UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, **UNTIMED)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

CLEAN_UP_TIMEOUT = 30
# Tests that are slow without being marked: by a fixture, by a parameter, or by their folder.
SLOW_FIXTURES = {"postgres", "s3_server", "reader", "installed_trawl"}
SLOW_PARAMETERS = ("local", "postgresql", "s3")
SLOW_FOLDERS = {"browser", "cli", "fleet"}
QUICK_FILES = {"test_ceiling.py", "test_find.py", "test_scaling.py"}  # within those folders
# These run first, and so in turn on one worker. They then neither crowd each other nor end last.
LONGEST = (
    "test_ray.py::test_a_fleet_outlives",
    "test_three_workers.py::",
    "test_real_apps.py::",
    "test_chaos.py::",
    "test_auto_apps.py::test_faults_on_rare_pages",
    "test_manual.py::test_plugins",
    "test_manual.py::test_other_pages[auto]",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if (
            SLOW_FIXTURES.intersection(item.fixturenames)
            or any(isinstance(value, str) and value in SLOW_PARAMETERS for value in parameters)
            or (item.path.parent.name in SLOW_FOLDERS and item.path.name not in QUICK_FILES)
        ):
            item.add_marker("slow")
    items.sort(key=lambda item: not any(name in item.nodeid for name in LONGEST))


def pytest_collection_finish():
    """Or the collector would search every module and test again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)  # as the command line does


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer():
    """Make a timeout cancel trio's tasks. Raised from the signal, it would skip their clean-up."""

    def cancel_tasks(number, frame):
        if not trio.lowlevel.in_trio_run():
            fail(number, frame)
            return
        trio.lowlevel.current_trio_token().run_sync_soon(fail, number, frame)
        signal.signal(signal.SIGALRM, fail)
        signal.setitimer(signal.ITIMER_REAL, CLEAN_UP_TIMEOUT)

    is_set = yield
    fail = signal.signal(signal.SIGALRM, cancel_tasks)
    return is_set


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Kill what a failed test started and did not end."""
    if not item.get_closest_marker("slow"):
        return (yield)
    before = set(psutil.Process().children(recursive=True))
    try:
        return (yield)
    except pytest.skip.Exception:
        raise
    except BaseException:
        for process in set(psutil.Process().children(recursive=True)) - before:
            with suppress(psutil.Error):
                # A keeper ends after its browser, and removes the profile. PostgreSQL may have
                # been restarted, and the next test needs it.
                if process.name() != "postgres" and keeper.__file__ not in process.cmdline():
                    process.kill()
        raise


@pytest.fixture(autouse=True)
def quick_tests_start_no_process(request, monkeypatch):
    if request.node.get_closest_marker("slow"):
        yield
        return
    commands = []

    def refuse(process, args, *_, **__):
        commands.append(args)
        pytest.fail(f"This test starts a process, so it needs @pytest.mark.slow: {args}")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(forkserver, "connect", lambda: refuse(None, "trawl"))
    yield
    assert not commands, "This test starts a process, so it needs @pytest.mark.slow."


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """A developer's own tokens and settings must not reach a test."""
    for name in list(os.environ):
        if name.startswith(("TRAWL_", "CRAWLBASE_", "AWS_", "PG")):
            monkeypatch.delenv(name)


@pytest.fixture
async def site():
    async with open_site() as site:
        yield site


@pytest.fixture
async def other_site():
    async with open_site(host="127.0.0.2") as site:
        yield site


@pytest.fixture(scope="session")
def shared_browsers():
    with closing(SharedBrowsers()) as browsers:
        yield browsers


@pytest.fixture
def shared_browser(request, shared_browsers, monkeypatch):
    """Where trawl would launch a browser, it connects to a running one.

    Unlike with --cdp, sessions still go through the relay and the address guard.
    """

    @asynccontextmanager
    async def connect(executable, *, images, **_):
        async with browser.connect(await shared_browsers.address(executable, images=images)) as one:
            # Without a monitor, trawl would take it for a remote one, whose flags it cannot know.
            one.monitor = browser._ProcessMonitor(None, 0)
            yield one

    if not request.node.get_closest_marker("own_browser"):
        monkeypatch.setattr(browser, "launch", connect)


@pytest.fixture(scope="session")
def postgres():
    """A test may restart it, and leaves it running. `postgres.job()` is a new job's URL."""
    with open_cluster(fsync="off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def installed_trawl(tmp_path_factory):
    """The path of the `trawl` command, installed from a wheel of this checkout."""
    folder = tmp_path_factory.mktemp("installed")
    return install(build_wheel(folder), folder)


@pytest.fixture(scope="session")
def suites():
    folder = Path(__file__).parents[2] / "shared" / "suites"
    if not folder.is_dir():
        pytest.skip("the public test suites are not beside this checkout")
    return folder
