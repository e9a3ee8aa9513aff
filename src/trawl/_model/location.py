"""Where a job is kept, and where its bodies are."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from trawl._model import parsing
from trawl._model.errors import ConfigError

CLAIM_TIMEOUT = 40  # in a shared job, by default

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:@/?#]*)(?::[^@/#]*)?@)?"
    r"(?P<database>[^@?#\s]*)(?:\?(?P<query>[^@#\s]*))?(?:#(?P<name>[^@]*))?"
)
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")
_HAS_A_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|postgres(ql)?:")
_EXAMPLE = "postgresql://user@host/database#name"


class SharedJobLocation:
    """A job in PostgreSQL. As text it has no password, so that it can be shown and stored."""

    def __init__(self, url: str) -> None:
        match = _URL.fullmatch(url)
        if match is None or "\0" in url:
            raise ConfigError(
                f"A job is a file, or a URL such as {_EXAMPLE}. In a password, write @ as %40, "
                "/ as %2F and # as %23, or give it in PGPASSWORD."
            )
        if not _NAME.fullmatch(match["name"] or ""):
            raise ConfigError(
                f"A shared job's URL ends in its name, as in {_EXAMPLE}. The name is up to 50 "
                "lower-case letters, digits, _ and -."
            )
        self.server, _, self.name = url.rpartition("#")
        user = f"{match['user']}@" if match["user"] else ""
        query = "&".join(
            parameter
            for parameter in (match["query"] or "").split("&")
            if not re.search("password|secret|_key", unquote(parameter.partition("=")[0]), re.I)
        )
        self._shown = f"{match['scheme']}{user}{match['database']}{query and '?'}{query}"

    def __str__(self) -> str:
        return f"{self._shown}#{self.name}"

    def __repr__(self) -> str:
        return f"<SharedJobLocation {self}>"


JobLocation = Path | SharedJobLocation


def job_location(value: object) -> JobLocation:
    if isinstance(value, SharedJobLocation):
        return value
    # Raises ConfigError and not ValueError, whose report would quote the password.
    if isinstance(value, str) and _HAS_A_SCHEME.match(value):
        return SharedJobLocation(value)
    return parsing.path(value)


def is_same_location(one: JobLocation, other: JobLocation) -> bool:
    if isinstance(one, Path) and isinstance(other, Path):
        return os.path.realpath(one) == os.path.realpath(other)
    return str(one) == str(other)


def bodies_location(value: object) -> str:
    if not (isinstance(value, str) and _HAS_A_SCHEME.match(value)):
        return os.path.abspath(parsing.path(value))  # noqa: PTH100
    if not re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]*(/[\w=-][\w.=-]*)*/?", value, re.ASCII):
        raise ConfigError(
            "--bodies is a folder, or s3://bucket/prefix. Keys and the endpoint come from "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    return value.rstrip("/")
