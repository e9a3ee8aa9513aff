import bz2
import gzip
import io
import os
import random
import sys
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._config.settings import InputSettings
from trawl._inputs import check_sources, read_sources
from trawl._inputs.entries import Source, line_batches
from trawl._model.errors import Reason, SetupError
from trawl._model.request import Request

A = "https://a.example/x"
DEFAULTS = InputSettings()


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as producer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield producer


def test_sources_are_read_in_order(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("b.example")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"c.example")))
    sources = [A, str(tmp_path / "a"), "-", "ftp://u:secret@a.example"]
    check_sources(sources, DEFAULTS)
    *good, bad = read_sources(sources, DEFAULTS)
    assert [entry.url for entry in good] == [A, "https://b.example/", "https://c.example/"]
    assert bad.text == "ftp://a.example"
    assert bad.error.startswith("Source 4 of the command line")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("urls.txt", "urls.txt: no such file. Check the path"),
        ("example.com/a", "no such file. For a site, write https://example.com/a"),
        ("localhost:8000", "write https://localhost:8000"),
        ("u:secret@example.com", "read example.com: no such file"),
        (".", "is a folder"),
        ("x" * 300, "name too long"),
    ],
)
def test_a_source_that_cannot_be_opened(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=message):
        check_sources([A, source], DEFAULTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (random.Random(1).randbytes(5000), "binary file"),
        (b"\0" * 5000, "binary file"),
        (b"%PDF-1.7\n", "formatted document"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Office file"),
        (bz2.compress(b"a"), "Unpack it"),
        (b"<?xml version='1.0'?>", "HTML or XML"),
        (b'{\n  "urls": ["https://a.example"]\n}', "one JSON object"),
        (b"['https://a.example', 'https://b.example']", "single quotes"),
        (b"\x1f\x8b nonsense", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_list(read, content, message):
    with pytest.raises(SetupError, match=message):
        read(content, "urls.txt")


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"url,name\n", b"# none"])
def test_an_empty_list(read, content):
    assert read(content) == []


def test_joined_gzip_files(read):
    assert read(gzip.compress(f"{A}\n".encode() * 9000) * 2 + b"\0" * 9) == [Request(A)] * 18_000


def test_damage_is_placed_and_gives_no_half_url(tmp_path):
    lines = [f"{A}/{n}/end" for n in range(20_000)]
    (tmp_path / "a").write_bytes(gzip.compress("\n".join(lines).encode())[:-5000])
    entries = []
    with pytest.raises(SetupError, match="cut short") as caught:
        entries.extend(read_sources([str(tmp_path / "a")], DEFAULTS))
    assert [entry.url for entry in entries] == lines[: len(entries)]
    assert f"past line {len(entries):,}:" in str(caught.value)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", f"{A}\n"),
        ("# note\n", "a.example/x\r"),
        ("Shops\nname,url\n", f'"Ann\nLee",{A}\n'),
        ("", f'{{"url": "{A}"}}\n'),
        ("[\n", f'{{"url": "{A}"}},\n'),
    ],
)
def test_a_slow_producers_lines_are_not_held_back(pipe, header, line):
    entries = read_sources(["-"], DEFAULTS)
    pipe.write(header.encode())
    for _ in range(3):
        pipe.write(line.encode())
        assert next(entries).url == A


def test_nor_are_they_under_gzip(pipe):
    packer = zlib.compressobj(wbits=31)
    pipe.write(packer.compress(f"{A}\n".encode()) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert next(read_sources(["-"], DEFAULTS)).url == A


def test_checking_takes_nothing_from_a_pipe(pipe):
    sources = [f"/dev/fd/{sys.stdin.fileno()}"]
    pipe.write(f"{A}\n".encode())
    check_sources(sources, DEFAULTS)
    assert next(read_sources(sources, DEFAULTS)).url == A


@pytest.mark.parametrize("header", ["", "url,name\n"])
def test_a_long_line_is_not_held(read, header):
    content = gzip.compress(f"{header}{A}\n{A}{'x' * 30_000_000}\n{A}\n".encode(), 1)
    tracemalloc.start()
    try:
        first, long, last = read(content, max_line_size=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert first.url == last.url == A
    assert long.reason == Reason.TOO_LARGE
    assert "--max-line-size" in long.error
    assert peak < 3_000_000


@given(st.lists(st.text("ab\r\n", max_size=8).map(str.encode)), st.integers(1, 8))
def test_lines_do_not_depend_on_how_bytes_arrive(chunks, limit):
    batches = line_batches(iter(chunks), Source("list", InputSettings(max_line_size=limit)))
    found = [(n, too_long or text) for batch in batches for n, text, too_long in batch]
    lines = b"".join(chunks).decode().splitlines()
    assert found == [(n, len(line) > limit or line) for n, line in enumerate(lines, 1)]
