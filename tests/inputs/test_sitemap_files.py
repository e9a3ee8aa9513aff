import gzip

import pytest


@pytest.mark.parametrize(("root", "entry"), [("urlset", "url"), ("sitemapindex", "sitemap")])
@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_a_sitemap_is_a_list(read, root, entry, pack):
    entries = (
        f"<{entry}><loc>{url}</loc></{entry}>" for url in ("https://a.example/?a&amp;b", "/c")
    )
    good, bad = read(pack(f"<?xml version='1.0'?>\n<{root}>{''.join(entries)}</{root}>"))
    assert good.url == "https://a.example/?a&b"
    assert bad.error.startswith("Entry 2 of list cannot be fetched")


def test_urls_in_angle_brackets_are_no_feed(read):
    assert [entry.url for entry in read("<https://a.example/>\n<www.b.example/rss>\n")] == [
        "https://a.example/",
        "https://www.b.example/rss",
    ]
