import os
import re
import sys
from pathlib import Path
from unittest import mock

import attrs
import pytest

from tests.docs.reader import Reader
from tests.sites.folder import answer_from
from tests.sites.python_docs import DOCS
from trawl.testing import open_crawlbase_double, open_shop
from trawl.testing._server import Reply, serve


@pytest.fixture
async def shop():
    async with open_shop() as shop:
        yield shop


@pytest.fixture
async def outside():
    """All the rest of the web, where only Sphinx's site is gone."""

    async def answer(incoming):
        return Reply("<p>Elsewhere</p>", 404 if "sphinx-doc.org" in incoming.path else 200)

    async with serve(answer, host="127.0.0.2") as base:
        yield base


@pytest.fixture
async def docs(outside):
    """Python's documentation, with its links to other sites turned to `outside`."""

    async def answer(incoming):
        reply = await answer_from(DOCS, incoming)
        if isinstance(reply.body, str):
            return reply
        body = re.sub(rb'(href|src)="(?:https?:)?//', rf'\1="{outside}/'.encode(), reply.body)
        return attrs.evolve(reply, body=body)

    async with serve(answer) as base:
        yield base


@pytest.fixture
async def reader(clean_environment, site, shop, docs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("urls.txt").write_text("\n".join(shop.urls[:3]))
    site.add("/", "<title>Example</title><h1>Example</h1>")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"), prepend=os.pathsep)
    environ = {
        # `pip install` works offline, and leaves the test environment as it is.
        "PIP_TARGET": str(tmp_path / "installed"),
        "PIP_NO_INDEX": "true",
        "PIP_NO_BUILD_ISOLATION": "false",  # which is how pip spells "no isolation"
        "PIP_DISABLE_PIP_VERSION_CHECK": "true",
    }
    async with open_crawlbase_double() as double:
        with mock.patch.dict(os.environ, environ | dict(double.environ)):
            yield Reader(
                {
                    "https://example.com": site.base,
                    "https://shop.example": shop.base,
                    "https://docs.example": docs,
                }
            )
