import io
import os
import platform
import shutil
import sys
import zipfile
from pathlib import Path

import attrs
import pytest
import trio
from click.testing import CliRunner

from trawl._browser.process.install import download_folder, find_browser, install_browser
from trawl._cli.commands import install_browser as command
from trawl._model.errors import SetupError
from trawl.testing._server import Reply, Site

FOLDER = "chrome-headless-shell-linux64"
SHELL = f"{FOLDER}/chrome-headless-shell"
ARCHIVE = f"/150.0.1.2/linux64/{FOLDER}.zip"
RUNS = "#!/bin/sh\necho Chromium 150.0.1.2\n"


def archive(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o4755 if text.startswith("#!") else 0o644) << 16
            zipped.writestr(member, text)
    return Reply(buffer.getvalue(), content_type="application/zip")


@attrs.define
class Machine:
    """Debian with no browser. Its only commands are those that a test gives it."""

    folder: Path
    mirror: Site
    said: list = attrs.Factory(list)

    def add(self, name, script=""):
        path = self.folder / "bin" / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >> {self.folder}/calls\n{script}\n')
        path.chmod(0o755)

    def add_manager(self, name, browser):
        self.add("packaged")
        self.add(
            name,
            f'test "$DEBIAN_FRONTEND" = noninteractive || exit 1\n'
            f'test "$1" = update || cp {self.folder}/bin/packaged {self.folder}/bin/{browser}',
        )

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    async def install(self):
        await trio.to_thread.run_sync(
            lambda: install_browser(mirror=self.mirror.base, say=self.said.append)
        )
        return find_browser(None)


@pytest.fixture
def machine(tmp_path, monkeypatch, site):
    (tmp_path / "bin").mkdir()
    (tmp_path / "calls").touch()
    for tool in ("env", "cp", "true"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})
    for default in ("_VERSIONS", "_ARCHIVES"):
        monkeypatch.setattr(f"trawl._browser.process.install.{default}", f"{site.base}/{default}")
    site.add("/LATEST_RELEASE_STABLE", "150.0.1.2\n")
    site.add(ARCHIVE, archive({SHELL: RUNS, f"{FOLDER}/locales/en.pak": "words"}))
    return Machine(tmp_path, site)


async def test_nothing_is_done_when_there_is_a_browser(machine):
    machine.add("chromium")
    machine.add_manager("apt-get", "chromium-headless-shell")
    browser = await machine.install()
    assert machine.said == [f"A browser is already installed: {browser}"]
    assert machine.calls == machine.mirror.log == []


async def test_apt_updates_its_lists_and_installs_shell_sandbox_and_fonts(machine):
    machine.add_manager("apt-get", "chromium-headless-shell")
    assert (await machine.install()).name == "chromium-headless-shell"
    update, install = machine.calls
    assert update.startswith("apt-get update")
    assert install.endswith("chromium-headless-shell chromium-sandbox fonts-liberation")
    assert machine.mirror.log == []


@pytest.mark.parametrize("manager", ["dnf", "apk", "pacman"])
async def test_other_package_managers(machine, manager):
    machine.add_manager(manager, "chromium")
    assert (await machine.install()).name == "chromium"


async def test_another_user_goes_through_sudo(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    machine.add_manager("apt-get", "chromium-headless-shell")
    machine.add("sudo", 'shift; exec "$@"')
    assert (await machine.install()).name == "chromium-headless-shell"
    assert machine.calls[-2].startswith("sudo -n env DEBIAN_FRONTEND=noninteractive apt-get")


async def test_sudo_asks_for_a_password_on_a_terminal(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    machine.add_manager("apt-get", "chromium-headless-shell")
    machine.add("sudo", 'case $1 in -n) exit 1;; -v) exit 0;; esac; exec "$@"')
    assert (await machine.install()).name == "chromium-headless-shell"
    assert "sudo -v" in machine.calls


@pytest.mark.parametrize("obstacle", ["no sudo", "sudo refuses", "ubuntu"])
async def test_the_shell_is_downloaded_where_apt_is_no_use(machine, monkeypatch, obstacle):
    machine.add_manager("apt-get", "chromium-headless-shell")
    if obstacle == "ubuntu":
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "ubuntu"})
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
    if obstacle == "sudo refuses":
        machine.add("sudo", "exit 1")
    assert (await machine.install()).parent == download_folder()
    assert not any("apt-get" in call for call in machine.calls)


async def test_the_shell_is_downloaded_when_the_package_manager_fails(machine):
    machine.add("apt-get", "exit 100")
    assert (await machine.install()).parent == download_folder()
    assert "apt-get failed; going on without it." in machine.said


async def test_a_download_keeps_exec_bits_and_replaces_the_remains_of_another(machine):
    (download_folder() / "remains").mkdir(parents=True)
    browser = await machine.install()
    assert browser.stat().st_mode & 0o7777 == 0o755
    assert not (browser.parent / "locales/en.pak").stat().st_mode & 0o111
    assert {path.name for path in browser.parent.iterdir()} == {browser.name, "locales"}
    assert list(browser.parent.parent.iterdir()) == [browser.parent]


async def test_the_libraries_of_a_download_come_from_apt(machine, monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "ubuntu"})
    machine.add_manager("apt-get", "libnss3")
    files = {
        SHELL: "#!/bin/sh\ncommand -v libnss3",
        f"{FOLDER}/deb.deps": "libc6\nlibnss3 (>= 3)\n",
    }
    machine.mirror.add(ARCHIVE, archive(files))
    assert (await machine.install()).parent == download_folder()
    assert machine.calls[-1].endswith("-- libc6, libnss3 (>= 3)")


async def hang_up(incoming):
    return None


@pytest.mark.parametrize(
    ("path", "reply", "message"),
    [
        ("/LATEST_RELEASE_STABLE", Reply("<h1>Log in to the Wi-Fi"), "no version number"),
        (ARCHIVE, Reply(status=404), "answered 404"),
        (ARCHIVE, hang_up, "could not be downloaded"),
        (ARCHIVE, Reply(archive({SHELL: RUNS}).body[:-30]), "damaged"),
        (ARCHIVE, Reply(archive({SHELL: RUNS}).body.replace(b"echo", b"ohce")), "damaged"),
        (ARCHIVE, archive({"README": "hello"}), "holds no chrome-headless-shell"),
        (ARCHIVE, archive({SHELL: RUNS, "../../escaped": "out"}), "outside its own folder"),
        (ARCHIVE, archive({SHELL: "#!/bin/sh\necho no libnss3.so >&2; exit 127"}), "no libnss3.so"),
    ],
)
async def test_a_bad_download_leaves_nothing(machine, path, reply, message):
    machine.mirror.add(path, reply)
    with pytest.raises(SetupError, match=message):
        await machine.install()
    assert list(download_folder().parent.iterdir()) == []


async def test_an_unsupported_platform_is_named(machine, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(SetupError, match=r"no build for linux on riscv64.*--browser"):
        await machine.install()


async def test_a_cache_that_cannot_be_written(machine):
    (machine.folder / "cache").touch()
    with pytest.raises(SetupError, match="XDG_CACHE_HOME"):
        await machine.install()


async def test_a_password_of_the_mirror_is_not_shown(machine):
    machine.mirror.add(ARCHIVE, Reply(status=401))
    machine.mirror.base = machine.mirror.base.replace("//", "//me:hunter2@")
    with pytest.raises(SetupError, match="answered 401") as caught:
        await machine.install()
    assert "hunter2" not in str(caught.value)


async def test_a_mirror_must_be_a_url(machine):
    machine.mirror.base = "nearby"
    with pytest.raises(SetupError, match="--mirror must be"):
        await machine.install()


async def test_the_command_reads_its_variable_and_talks_on_standard_error(machine):
    runner = CliRunner(env={"TRAWL_MIRROR": machine.mirror.base + "/"})
    result = await trio.to_thread.run_sync(runner.invoke, command)
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.endswith(f"Installed {find_browser(None)}\n")
