"""The library's options: their types, and how errors spell them."""

import re

import pytest
from mypy import api

import trawl
from trawl._config.keywords import CrawlOptions, RendererOptions, errors_with_keywords
from trawl._config.option import options_of
from trawl._config.settings import CrawlSettings, RendererSettings

CALLS = """\
from pathlib import Path
import trawl
trawl.crawl([], per_hots=2)  # wrong
trawl.crawl([], renderer="local")  # wrong
trawl.renderer("http", per_host=2)  # wrong
trawl.aio.open_crawl([], per_hots=2)  # wrong
trawl.aio.open_renderer("http", concurrency=2)
trawl.open_crawl([], per_host=[2])  # wrong
trawl.open_renderer("http", concurrency="many")  # wrong
trawl.open_renderer("http", per_host=2)  # wrong
trawl.crawl([], plugins=["products"], job=Path("shop.trawl"), delay=0.1, backend="auto")
trawl.open_crawl([], job="shop.trawl", follow="host", include=["/a/*"], header={"a": "b"})
trawl.open_renderer(wait=trawl.WaitUntil.LOAD, viewport=(800, 600), max_body_size="1MB")
"""


def test_the_keywords_are_the_settings():
    assert RendererOptions.__optional_keys__ | {"backend"} == options_of(RendererSettings).keys()
    assert CrawlOptions.__optional_keys__ == options_of(RendererSettings, CrawlSettings).keys()


def test_mypy_finds_wrong_options_and_no_others(tmp_path):
    (path := tmp_path / "calls.py").write_text(CALLS)
    report, _, _ = api.run([str(path)])
    found = {int(line) for line in re.findall(r"calls\.py:(\d+): error", report)}
    assert found == {n for n, line in enumerate(CALLS.splitlines(), 1) if "wrong" in line}, report


async def test_errors_name_keywords():
    with pytest.raises(trawl.ConfigError, match=r'^depth limits .* add follow="host"\.$'):
        async with trawl.open_crawl([], depth=1):
            pass
    with pytest.raises(trawl.ConfigError, match=r'^overflow_after needs backend="auto"'):
        trawl.open_renderer("http", overflow_after=1)


def test_commands_paths_and_other_flags_keep_their_spelling():
    text = "Run `trawl retry JOB --timeout 9` on a/--delay with --force."
    with pytest.raises(trawl.ConfigError) as raised, errors_with_keywords():
        raise trawl.ConfigError(text)
    assert str(raised.value) == text
