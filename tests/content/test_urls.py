import contextlib
import json

import pytest
from hypothesis import given, provisional
from hypothesis import strategies as st

from trawl._content import urls


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" Example.COM ", "https://example.com/"),
        ("//example.com/A/?b=1&a=2#top", "https://example.com/A/?b=1&a=2"),
        ("example.com:8080/#/route", "https://example.com:8080/#/route"),
        ("HTTP://example.com:80/#!a", "http://example.com/#!a"),
        ("bücher.example/é", "https://xn--bcher-kva.example/%C3%A9"),
        ("例え。テスト", "https://xn--r8jz45g.xn--zckzah/"),
        ("localhost", "https://localhost/"),
        ("intranet:3000", "https://intranet:3000/"),
        ("127.0.0.1:81", "https://127.0.0.1:81/"),
        ("[::1]:81", "https://[::1]:81/"),
        ("http://a:b@my_host/", "http://a:b@my_host/"),
        ("http://example.com/\ud83d", "http://example.com/%EF%BF%BD"),
    ],
)
def test_what_people_type(typed, url):
    assert urls.normalize_typed(typed) == url


@pytest.mark.parametrize(
    "text",
    [
        *("", "word", "two words.com", "3.14", "12:30", "e.g.", "/a/b.html", "ann@example.com"),
        *("tel:911", "file:///etc/hosts", "javascript:1", "ftp://example.com", "C:\\a.txt"),
        *("https://", "https://example.com,Acme", "a,example.com", "https://example.com:99999"),
    ],
)
def test_what_is_no_url(text):
    with pytest.raises(urls.InvalidURL):
        urls.normalize_typed(text)


@pytest.mark.parametrize("unit", ["a\u3002", "a.", "a", "http:", "//a:", "/"])
def test_repetition_does_not_backtrack(unit):
    text = unit * 30_000 + " " * 2000 + "\n@"
    assert urls.without_credentials(text) == text
    with pytest.raises(urls.InvalidURL):
        urls.normalize_typed(f"x{text}")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("https://ann:secret@a.example/x@y", "https://a.example/x@y"),
        ("https://token@a.example", "https://a.example"),
        ("https://ann:se/c#r et@a.example", "https://a.example"),
        ("https://ann@b.example:se@cret@a.example", "https://a.example"),
        ("http:/ann:secret@a.example", "http:/a.example"),
        ("ann:secret@a.example/x", "a.example/x"),
        ("No answer from socks5://ann:secret@a.example.", "No answer from socks5://a.example."),
    ],
)
def test_credentials_are_dropped(text, clean):
    assert urls.without_credentials(text) == clean


@pytest.mark.parametrize(
    "text",
    [
        *("https://a.example?to=ann@b.example", "http://a.example:81/@ann", "http://[::1]:81/@a"),
        *("mailto:ann@a.example", "Note: ann@a.example", "http://a.example:81, ann@a.example"),
    ],
)
def test_other_at_signs_stay(text):
    assert urls.without_credentials(text) == text


def test_the_parts_of_a_url():
    url = "http://ann:p%40ss@[::1]:81/a@b"
    assert urls.split_credentials(url) == ("http://[::1]:81/a@b", "ann:p@ss")
    assert urls.host_of(url) == "[::1]:81"
    assert urls.origin_of(url) == "http://[::1]:81"


PIECES = st.sampled_from(["http://", "a.example", "u:p@", *"/\\:@#?![]%. \t"]) | st.characters()


@given(provisional.urls() | st.lists(PIECES).map("".join))
def test_normalizing_twice_changes_nothing(text):
    with contextlib.suppress(urls.InvalidURL):
        text = urls.normalize_typed(text)
        assert text.isascii()
        assert urls.normalize(text) == text
        bare, _ = urls.split_credentials(text)
        assert bare.startswith(urls.origin_of(text) + "/")


def test_the_web_platforms_suite(suites):
    cases = json.loads((suites / "urltestdata.json").read_bytes())
    fetchable = 0
    for case in (case for case in cases if isinstance(case, dict)):
        if case.get("protocol") in ("http:", "https:"):
            fetchable += 1
            is_route = case["hash"].startswith(("#/", "#!"))
            expected = case["href"] if is_route else case["href"].partition("#")[0]
            assert urls.normalize(case["input"], case["base"]) == expected
        else:
            with pytest.raises(urls.InvalidURL):
                urls.normalize(case["input"], case["base"])
    assert fetchable > 200
