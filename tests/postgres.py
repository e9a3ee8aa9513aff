"""A private PostgreSQL cluster, in a temporary folder and on a free port."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "s3cret-of-the-cluster"


def program(name):
    """Debian keeps the server's programs off the PATH."""
    in_debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = shutil.which(name) or (in_debian and in_debian[-1])
    assert found, "PostgreSQL is not installed; run tests/setup.sh"
    return str(found)


def free_port(host="127.0.0.1"):
    with socket.socket() as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


class Cluster:
    """Everything here blocks."""

    def __init__(self, folder, host, settings):
        self.host, self.port = host, free_port(host)
        self.url = f"postgresql://trawl:{PASSWORD}@{host}:{self.port}/postgres"
        self.log = folder / "log"
        self.process = None
        self._data = folder / "data"
        self._settings = {
            "listen_addresses": host,
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        self._user = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            self._user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["-U", "trawl", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [program("initdb"), *options, "-A", "password", self._data],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._user,
        )
        (self._data / "pg_hba.conf").write_text("host all all samenet password\n")

    def job(self, name=None):
        """The URL of a job; without a name, of one that nobody has used."""
        return f"{self.url}#{name or 'job_' + secrets.token_hex(4)}"

    def query(self, sql):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [program("postgres"), "-D", self._data, *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._user,
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.query("SELECT 1")
            except psycopg.OperationalError:
                is_starting = self.process.poll() is None and time.monotonic() < deadline
                assert is_starting, self.log.read_text()
                time.sleep(0.05)

    def stop(self, *, crash=False):
        """After a `crash`, the next start has to recover from the write-ahead log."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()


@contextmanager
def open_cluster(host="127.0.0.1", **settings):
    """`settings` are the server's own, such as shared_buffers="1GB"."""
    # Not pytest's temporary folder, which another user may not enter.
    with tempfile.TemporaryDirectory(prefix="trawl-postgres-") as folder:
        cluster = Cluster(Path(folder), host, settings)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop(crash=True)
