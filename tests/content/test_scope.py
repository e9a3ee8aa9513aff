import itertools
from urllib.parse import quote

import pytest

from trawl._content import urls
from trawl._content.traps import keeps_growing, shape, without_session_id, years_out
from trawl._content.urls import is_in_scope, normalize

SITE = "https://a.example"
TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.mark.parametrize(
    ("follow", "seed", "inside", "outside"),
    [
        ("prefix", "a.com/docs", "a.com/docs a.com/docs/a www.a.com/docs?x", "a.com/docs2 a.com"),
        ("prefix", "a.com/docs/i.html?a=/b", "a.com/docs/b a.com/docs", "a.com/b b.com/docs/"),
        ("prefix", "a.com", "a.com/b", "b.a.com"),
        ("host", "www.a.com/b", "a.com a.com./c", "a.com:81 b.a.com a.com@b.com"),
        ("site", "a.co.uk", "b.a.co.uk:81", "b.co.uk"),
        ("site", "a.github.io", "b.a.github.io", "b.github.io github.io"),
        ("site", "127.0.0.1:81", "127.0.0.1:82", "127.1.0.1 [::1]"),
        ("site", "localhost", "localhost:81", "other"),
    ],
)
def test_scope(follow, seed, inside, outside):
    seed, candidates = normalize(f"https://{seed}"), f"{inside} {outside}".split()
    found = [url for url in candidates if is_in_scope(follow, seed, normalize(f"http://{url}"))]
    assert found == inside.split()


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/p/*", "/p/a/b", True),
        ("/p/*", "/x/p/a", False),
        ("*.pdf", "/a.pdf?b", True),
        ("*?page=*", "/a?page=2", True),
        ("/a?", "/ab", False),
        ("/a*a", "/a", False),
        ("https://*.example/*", "/a", True),
        ("*a" * 30 + "*b", "/" + "a" * 200, False),
    ],
)
def test_globs(pattern, path, expected):
    assert urls.matches_glob(pattern, SITE + path) is expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/a;jsessionid=1A.node1?b", "/a?b"),
        ("/a?PHPSESSID=x#/b", "/a#/b"),
        (f"/a?b=%20&sid={TOKEN}&c", "/a?b=%20&c"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/a.aspx"),
        ("/a?sid=12&session=keynote-2024&s=cats", "/a?sid=12&session=keynote-2024&s=cats"),
        ("/a?", "/a?"),
    ],
)
def test_session_ids(path, expected):
    assert without_session_id(SITE + path) == SITE + expected


@pytest.mark.parametrize(
    "step",
    [
        lambda url, n: url + "a/",
        lambda url, n: url + "a/b/c/",
        lambda url, n: f"{url}{n}/",
        lambda url, n: f"{url}{'&' if n else '?'}page={n}",
        lambda url, n: f"{SITE}/login?next={quote(url, safe='')}",
        lambda url, n: f"{SITE}/a?b&{'amp;' * n}c",
    ],
)
def test_growing_walks_end(step):
    url = f"{SITE}/"
    assert any(keeps_growing(url, url := step(url, n)) for n in range(35))


@pytest.mark.parametrize(
    ("path", "years"),
    [
        ("/calendar/2031/1", 2),
        ("/calendar?month=1&year=1990", -6),
        ("/a?date=2040-01-01", 4),
        ("/2040/01/", 4),
        ("/a?year=-5", -1805),
        ("/a?year=1990", 0),
        ("/3051/10", 0),
    ],
)
def test_far_dates(path, years):
    assert years_out(SITE + path, 2026) == years


def test_large_sites_lose_nothing():
    templates = ("/p/{}", "/c?page={}", "/events/{}", "/issues/{}/2", "/calendar/event/{}")
    paths = [template.format(n) for template in templates for n in range(5000)]
    paths += [f"/blog/{year}/11/11/a" for year in range(1990, 2028)]
    paths += ["/a/a/tree/main/a", "/tiles/0/0/0", "/1403/05/12", "/a?id=1&id=2&id=3&id=4"]
    assert [path for path in paths if years_out(SITE + path, 2026)] == []
    assert not any(keeps_growing(SITE + a, SITE + b) for a, b in itertools.pairwise(paths))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/p/123?size=1&colour=2&size=3", "/p/{n}?colour&size"),
        ("/blog/2020-01-02/my-first-post.html", "/blog/{date}/{slug}.html"),
        (f"/u/{TOKEN}/page2", "/u/{id}/page{n}"),
        ("/about-us/", "/about-us/"),
    ],
)
def test_shapes(path, expected):
    assert shape(SITE + path) == f"a.example{expected}"
