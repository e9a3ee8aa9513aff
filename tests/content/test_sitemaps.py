import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._content.sitemaps import (
    SitemapCutShort,
    SitemapEntry,
    SitemapTooLarge,
    is_sitemap,
    read_sitemap,
    read_xml,
)

A, B = "https://a.example/a?b&copy=1", "https://a.example/%C3%A9"
XML = (
    "<?xml version='1.0'?><urlset><!-- <url><loc>/no</loc></url> -->"
    f"<url><image><loc>/no.png</loc></image><loc>{A}</loc></url>"
    "<url><loc> <![CDATA[https://a.example/é]]> </loc></url></urlset>"
)


def read(body, limit=10**8):
    return list(read_sitemap(body, "https://a.example/sitemap.xml", limit))


def test_the_public_suite(suites):
    folder = suites / "sitemaps"
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        body = (folder / name).read_bytes()
        assert is_sitemap(body), name
        kinds = [one.is_sitemap for one in read(body) if one.url and not one.is_translation]
        assert kinds == [case["kind"] == "index"] * case["count"], name


@pytest.mark.parametrize(
    "body",
    [
        XML.encode(),
        XML.encode("utf-8-sig"),
        XML.encode("utf-16"),
        XML.encode("utf-16-be"),
        XML.replace("?>", " encoding='latin1'?>").encode("latin-1"),
        XML.replace("&", "&#38;").encode(),
        b"\n<br /><b>Warning</b>: oops\n" + XML.encode(),
        gzip.compress(gzip.compress(XML.encode("utf-16"), mtime=0), mtime=0),
        f"<urlset><url><loc>{A}</loc><xhtml:link rel='alternate' hreflang='fr' href='{B}'/></url>"
        "</urlset>".encode(),
        f"# pages\n{A}\r\n\n{B}".encode(),
        f"<rss><link>/no</link><item><link>{A}</link></item><item><link>{B}</link></rss>".encode(),
        f"<feed><entry><link rel='edit' href='/no'/><link href='{A}'/></entry>"
        "<entry><link href='é'/></entry></feed>".encode(),
    ],
    ids=lambda body: str(len(body)),
)
def test_a_sitemap_is_read_by_its_bytes(body):
    assert is_sitemap(body)
    assert read(body) == [SitemapEntry(A), SitemapEntry(B)]


@pytest.mark.parametrize(
    "body",
    [
        gzip.compress(XML.encode(), mtime=0)[:-6],
        gzip.compress(f"{A}\n{B}\n".encode(), mtime=0)[:-6],
        XML.removesuffix("</urlset>").encode(),
        XML.replace("</url></urlset>", "</url><url><loc>https://a.exa").encode(),
    ],
)
def test_one_that_is_cut_short_gives_its_whole_entries_and_then_says_so(body):
    entries = read_sitemap(body, "https://a.example/sitemap.xml", 10**8)
    assert [next(entries), next(entries)] == [SitemapEntry(A), SitemapEntry(B)]
    with pytest.raises(SitemapCutShort):
        next(entries)


@pytest.mark.parametrize(
    "body", [b"", b"Not found", b"<html><urlset>", b"<svg/>", b"\x1f\x8b nonsense", b'{"a": 1}']
)
def test_other_things_are_no_sitemaps(body):
    assert (is_sitemap(body), read(body)) == (False, [])


def test_entities_are_not_expanded_and_bad_urls_can_be_counted():
    body = b'<!DOCTYPE a [<!ENTITY e "http://a.example/">]><urlset><url><loc>&e;</loc></url>'
    assert read(body + b"<url><loc>ftp://a/</loc></url></urlset>") == [SitemapEntry(None)] * 2


@given(st.integers(1, 40))
def test_where_chunks_end_makes_no_difference(size):
    body = XML.encode()
    chunks = (body[n : n + size] for n in range(0, len(body), size))
    assert list(read_xml(body, chunks, None)) == [SitemapEntry(A), SitemapEntry(B)]


@pytest.mark.parametrize("start", [b"<urlset><url><loc>", b"<urlset><!--", b"http://a.example\n"])
def test_a_bomb_ends_at_the_limit_in_little_memory(start):
    body = gzip.compress(start + b"a" * 20_000_000, 1)
    tracemalloc.start()
    try:
        with pytest.raises(SitemapTooLarge):
            read(body, limit=10_000_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
