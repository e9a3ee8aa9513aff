import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._content.urls import normalize
from trawl._outputs.files import download_name_for, name_for

PIECES = [
    *("/", "/", "a", "A", "index", ".md", ".pdf", ".PDF", ".", "..", "%2e%2e", "%2f", "%5c", "%00"),
    *("?", "#/", "+", "~", "-", "_", " ", "con", "é", "e\u0301", "長" * 100, "x" * 79, "%1b", ":"),
]
ORIGINS = [
    "https://a.test",
    "http://a.test",
    "https://a.test:81",
    "https://a.test.",
    "http://[::1]",
]
urls = st.builds(
    lambda origin, pieces: normalize(f"{origin}/{''.join(pieces)}"),
    st.sampled_from(ORIGINS),
    st.lists(st.sampled_from(PIECES), max_size=8),
)


def unhashed(name):
    return re.sub("~[0-9a-f]{16}", "~", str(name))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://a.test/", "a.test/index.md"),
        ("https://a.test/index", "a.test/index~.md"),
        ("https://a.test/3.11/library/os.html", "a.test/3.11/library/os.html.md"),
        ("http://a.test:81/docs", "a.test+81+http/docs.md"),
        ("https://a.test/docs.md/x", "a.test/docs.md+/x.md"),
        ("https://a.test/Caf%C3%A9?page=2", "a.test/Café-page-2~.md"),
        ("https://a.test/..%2F..%2Fetc/nul", "a.test/etc/_nul~.md"),
    ],
)
def test_names_are_readable(url, name):
    assert unhashed(name_for(url, ".md")) == name


@pytest.mark.parametrize(
    ("path", "media_type", "name"),
    [
        ("report.pdf", "application/pdf", "report.pdf"),
        ("src.tar.gz", "application/octet-stream", "src.tar.gz"),
        ("get.php?id=3", "application/pdf", "get.php-id-3~.pdf"),
        ("", "application/json", "index~.json"),
        (".bashrc", "text/plain", "bashrc~.txt"),
    ],
)
def test_a_download_has_an_extension_that_suits_it(path, media_type, name):
    assert unhashed(download_name_for(f"https://a.test/{path}", media_type)) == f"a.test/{name}"


@pytest.mark.parametrize(
    "name_of", [lambda url: name_for(url, ".md"), lambda url: download_name_for(url, None)]
)
@given(st.sets(urls, min_size=20, max_size=60))
def test_names_are_distinct_and_fit_on_any_disk(name_of, some):
    def folded(path):
        return unicodedata.normalize("NFD", str(path)).casefold()

    names = [name_of(url) for url in some]
    files = set(map(folded, names))
    assert len(files) == len(some)
    assert not files & {folded(folder) for name in names for folder in name.parents}
    for name in names:
        assert len(str(name).encode()) <= 230
        assert all(re.fullmatch(r"\w[\w.+~-]*(?<!\.)", part) for part in name.parts)
