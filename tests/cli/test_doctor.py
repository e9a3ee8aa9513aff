import re
import resource
import shutil
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from trawl._cli.commands import doctor


def examine(*arguments, **environment):
    """The exit status, and each subject's verdict and detail."""
    result = CliRunner(env=environment, catch_exceptions=False).invoke(doctor, arguments)
    rows = [re.split(" {2,}", line, maxsplit=2) for line in result.stdout.splitlines()]
    return result.exit_code, {subject: f"{verdict}: {detail}" for verdict, subject, detail in rows}


@pytest.fixture
def dying_browser(tmp_path):
    def make(last_words):
        path = tmp_path / "browser"
        path.write_text(f"#!/bin/sh\nprintf '{last_words}\\n' >&2\nexit 1\n")
        path.chmod(0o755)
        return str(path)

    return make


def test_a_working_machine_needs_no_token():
    status, found = examine()
    assert status == 0
    assert list(found) == ["browser", "sandbox", "shared memory", "open files", "tokens"]
    assert re.fullmatch(r"ok: .*\d+\.\d+ at /.* starts and renders a page\.", found["browser"])
    assert found["sandbox"] == "ok: On."
    assert re.match("skipped: .*Set CRAWLBASE_JS_TOKEN", found["tokens"])


def test_a_missing_browser_fails_with_a_remedy(tmp_path):
    status, found = examine(TRAWL_BROWSER=str(tmp_path / "absent"))
    assert status == 2
    assert re.match("failed: .*absent does not exist.*trawl install-browser", found["browser"])


def test_a_browser_that_dies_is_quoted_as_plain_text(dying_browser):
    status, found = examine("--browser", dying_browser(r"\033]0;title\007libnss3.so is missing"))
    assert status == 2
    assert re.match("failed: .*libnss3.so is missing", found["browser"])
    assert found["browser"].isprintable()


def test_a_sandbox_that_cannot_start_is_told_from_a_broken_browser(dying_browser):
    status, found = examine("--browser", dying_browser("FATAL: No usable sandbox!"))
    assert status == 2
    assert found["sandbox"].startswith("failed")
    assert found["browser"].startswith("skipped")


def test_tight_limits_warn_with_a_remedy_but_do_not_fail(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 1024))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**26, total=2**26))
    status, found = examine()
    assert status == 0
    assert re.match("warning: .*64 MB.*--shm-size", found["shared memory"])
    assert re.match("warning: Only 1,024.*LimitNOFILE", found["open files"])


@pytest.mark.parametrize("hard", [65536, resource.RLIM_INFINITY])
def test_a_low_soft_limit_is_no_concern(monkeypatch, tmp_path, hard):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, hard))
    _, found = examine("--browser", str(tmp_path))
    assert found["open files"].startswith("ok")


@pytest.mark.parametrize(("token", "verdict"), [("hunter2", "ok"), ('"hunter2"', "warning")])
def test_a_token_is_named_but_never_shown(tmp_path, token, verdict):
    _, found = examine("--browser", str(tmp_path), CRAWLBASE_TOKEN=token)
    assert re.match(f"{verdict}: .*CRAWLBASE_TOKEN", found["tokens"])
    assert "hunter2" not in str(found)
