import base64
import json

import pytest
import webencodings
from hypothesis import given
from hypothesis import strategies as st

from trawl._content.media import declared_encoding, decode

KOI8 = '<meta charset="koi8-r">'


@pytest.mark.parametrize(
    ("text", "codec", "content_type"),
    [
        ("<meta charset=Shift_JIS>日本語①", "cp932", "text/html"),
        ("<meta charset=Shift_JIS>日本語", "cp932", "text/html; charset=nonsense"),
        ('<html><meta http-equiv=Content-Type content="text/html;charset=koi8-r">да', "koi8-r", ""),
        (f"<head><script>{' ' * 5000}</script>{KOI8}да", "koi8-r", "text/html"),
        (KOI8 + "да", "cp1251", 'Text/HTML; Charset="CP1251"'),
        (f"<!-- {KOI8} -->é", "utf-8", "text/html"),
        (f"<script>'{KOI8}'</script>é", "utf-8", "text/html"),
        (KOI8 + "é", "utf-8", "text/plain"),
        ("<meta charset=utf-16>é", "utf-8", "text/html"),
        ("€ “a” &#x2120;", "cp1252", "text/html; charset=iso-8859-1"),
        ("€ é", "cp1252", "text/html"),
        ("€ é <meta", "utf-8", "text/html"),
        ("+AGE-", "ascii", "text/html; charset=utf-7"),
        ("中文😀", "gb18030", "text/html; charset=gb2312"),
        ("日本語①", "euc_jis_2004", "text/html; charset=euc-jp"),
        ("똠", "cp949", "text/html; charset=euc-kr"),
        ("é", "utf-16-le", "text/plain; charset=utf-16"),
        ("<?xml version='1.0' encoding='KOI8-R'?><a>да</a>", "koi8-r", "application/rss+xml"),
        (f'["{KOI8}é"]', "utf-8", "application/json"),
    ],
)
def test_text_is_read_as_it_was_written(text, codec, content_type):
    assert decode(text.encode(codec), content_type) == text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_beats_the_header(codec):
    assert decode("\ufeffé".encode(codec), "text/html; charset=koi8-r") == "é"


def test_windows_1252_has_no_holes():
    assert decode(b"\x81\x8d\x8f\x90\x9d", "text/html") == "\x81\x8d\x8f\x90\x9d"


def test_a_bad_byte_does_not_change_a_known_encoding():
    assert decode(b'"\xc3\xa9\xff"', "application/json") == '"é\ufffd"'


def test_dangerous_encodings_are_not_read():
    assert decode(b"<script>", "text/html; charset=iso-2022-kr") == "\ufffd"


@pytest.mark.parametrize("label", sorted(set(webencodings.LABELS.values())))
def test_every_encoding_takes_every_byte(label):
    body = bytes(range(256)) + b"\x00\xd8\x1b$B\x1b.J\x1bN\x88"
    assert decode(body, f"text/html; charset={label}").encode()


PIECES = st.sampled_from([b"<meta ", b"charset=", b'"', b">", b"\xff\xfe", b"gbk", b"<?xml "])


@given(st.lists(PIECES | st.binary(max_size=4)).map(b"".join), st.text())
def test_anything_gives_well_formed_text(body, label):
    text = decode(body, f"text/html; charset={label}")
    assert text.encode().decode() == text


def test_html5libs_suite(suites):
    cases = [json.loads(line) for line in (suites / "encoding.jsonl").read_bytes().splitlines()]
    differing = set()
    for case in cases:
        body = base64.b64decode(case["html_b64"])
        name = declared_encoding(body, "text/html") or "windows-1252"
        if body.startswith(b"\xef\xbb\xbf"):
            name = "utf-8"
        expected = webencodings.lookup(case["encoding"]).name
        if name != expected:
            differing.add(case["id"])
    assert len(cases) == 82
    # These put a meta tag inside a script or style. The standard's prescan takes it for a
    # declaration; an HTML parser, and so trawl, takes it for text.
    assert differing == {"tests1/54", "tests1/55", "tests1/56"}
