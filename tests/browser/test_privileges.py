"""A browser has its sandbox and no secret, and root's runs as another user."""

import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import trio
import trustme

import trawl
from tests.browsers import descendants
from trawl import Request
from trawl._browser.process.install import find_browser
from trawl._net.relay import BROWSER_UID
from trawl.testing._server import Reply, serve

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root switches users")


def script(folder, body):
    path = folder / "browser"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return path


async def how_it_runs(site, **settings):
    """The browser's user, whether its renderers are sandboxed, and its executable."""
    async with trawl.open_renderer(**settings) as renderer:
        assert (await renderer.render(Request(site.add("/", "<title>A</title>")))).title == "A"
        [main] = descendants("browser")
        sandboxed = "--no-sandbox" not in main.cmdline()
        return main.uids().real, sandboxed, Path(main.exe())


async def test_it_has_its_sandbox_and_no_secret(site, monkeypatch, caplog):
    for name in ("CRAWLBASE_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, "s3cret")
    async with trawl.open_renderer() as renderer:
        await renderer.render(Request(site.add("/", "<p>a</p>")))
        [keeper] = {p for p in descendants("browser")[0].parents() if "-S" in p.cmdline()}
        assert "PATH" in keeper.environ()
        assert "s3cret" not in keeper.environ().values()
        assert all(0 not in (*p.uids(), *p.gids()) for p in keeper.children(recursive=True))
        status = Path(f"/proc/{descendants('renderer')[0].pid}/status")
        assert "Seccomp:\t2" in await trio.Path(status).read_text()
    assert "sandbox" not in caplog.text


@as_root
async def test_a_browser_and_a_tmpdir_that_only_root_can_enter(site, tmp_path, monkeypatch):
    _, _, installed = await how_it_runs(site)
    private = tmp_path / "chromium"
    await trio.run_process(
        ["sh", "-c", 'cp -al "$0" "$1" || cp -aT "$0" "$1"', installed.parent, private]
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    uid, sandboxed, copy = await how_it_runs(site, browser=private / installed.name)
    assert (uid, sandboxed) == (BROWSER_UID, True)
    assert not copy.parent.parent.exists()


@as_root
async def test_without_a_sandbox_it_is_still_unprivileged(site, tmp_path, caplog):
    forbidden = (
        f'case "$*" in *--no-sandbox*) exec {find_browser(None)} "$@";; esac\n'
        "echo 'No usable sandbox!'"
    )
    uid, sandboxed, _ = await how_it_runs(site, browser=script(tmp_path, forbidden))
    assert (uid, sandboxed) == (BROWSER_UID, False)
    assert caplog.text.count("unprivileged user but without its sandbox") == 1


@as_root
async def test_a_browser_that_only_root_can_start_still_runs(site, tmp_path, caplog):
    (tmp_path / "real").symlink_to(find_browser(None))
    wrapper = script(tmp_path, f'exec {tmp_path}/real "$@"')
    assert (await how_it_runs(site, browser=wrapper))[:2] == (0, False)
    assert "runs as root" in caplog.text
    assert "Permission denied" in caplog.text


@as_root
async def test_a_root_that_could_not_kill_another_user_does_not_switch(site):
    command = ["setpriv", "--bounding-set=-kill", sys.executable, "-m", "trawl", "render"]
    done = await trio.run_process(
        [*command, site.add("/", "<p>Hello")], capture_stdout=True, stderr=subprocess.STDOUT
    )
    assert b"may not run programs as another user" in done.stdout
    assert b"<p>Hello" in done.stdout


@pytest.mark.skipif(not shutil.which("certutil"), reason="run tests/setup.sh")
async def test_the_users_own_certificates_are_trusted(tmp_path, monkeypatch):
    async def page(_):
        return Reply("<title>Trusted</title>")

    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    database = tmp_path / ".pki/nssdb"
    database.mkdir(parents=True)
    add = ["certutil", "-A", "-d", f"sql:{database}", "-n", "ours", "-t", "C,,"]
    await trio.run_process(add, stdin=authority.cert_pem.bytes())
    monkeypatch.setenv("HOME", str(tmp_path))
    async with serve(page, tls=tls) as base, trawl.open_renderer() as renderer:
        assert (await renderer.render(Request(base))).title == "Trusted"
