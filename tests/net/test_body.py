import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from trawl._model.errors import RenderError
from trawl._net.connection import BodyDecoder, BodyTooLarge

CODINGS = [
    ("", bytes),
    ("utf-8", bytes),
    ("gzip", gzip.compress),
    ("identity, X-Gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=2)),
    ("zstd", zstandard.compress),
    ("zstd", lambda data: zstandard.compress(data[:3]) + zstandard.compress(data[3:])),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data), quality=2)),
]


def collect(coding, wire, limit, step=2**16):
    body = BodyDecoder(coding, limit)
    try:
        for start in range(0, len(wire), step):
            body.feed(wire[start : start + step])
    except BodyTooLarge:
        return bytes(body), True
    return bytes(body), False


@given(
    st.sampled_from(CODINGS),
    st.binary(max_size=50),
    st.sampled_from([1, 7, 20_000]),
    st.sampled_from([-1, 0, 1, -100]),
    st.integers(1, 5000),
)
def test_any_chunking_gives_the_body_up_to_the_limit(coding, piece, repeats, slack, step):
    name, compress = coding
    data = piece * repeats
    wire, limit = compress(data), max(0, len(data) + slack)
    step = max(step, len(wire) // 500)
    assert collect(name, wire, limit, step) == (data[:limit], len(data) > limit)


@pytest.mark.parametrize(("name", "compress"), CODINGS)
@pytest.mark.parametrize("size", [2**17, 2**17 + 1, 3_000_000])
def test_long_bodies_come_out_whole(name, compress, size):
    data = (random.Random(0).randbytes(100_000) + bytes(900_000)) * 3
    assert collect(name, compress(data[:size]), size) == (data[:size], False)


@pytest.mark.parametrize(("name", "compress"), CODINGS[2:])
def test_a_bomb_is_not_inflated_past_the_limit(name, compress):
    wire = compress(bytes(2**25))
    tracemalloc.start()
    try:
        assert collect(name, wire, 1000) == (bytes(1000), True)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd", "gzip, gzip"])
def test_what_cannot_be_inflated_is_an_error(name):
    with pytest.raises(RenderError, match="The body is"):
        collect(name, b"\xff<html>not compressed at all</html>" * 3, 1000)


def test_the_limit_holds_at_a_layer_that_inflates_to_nothing():
    empty_blocks = b"\0\0\0\xff\xff" * 10**6
    assert collect("deflate, gzip", gzip.compress(empty_blocks), 1000) == (b"", True)


def test_bytes_after_a_gzip_stream_are_dropped():
    assert collect("gzip", gzip.compress(b"page") + b"\n" * 50, 10, step=9) == (b"page", False)
