import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from trawl._model.result import Outcome, Result
from trawl._outputs.jsonl import encode_line, open_jsonl
from trawl._outputs.record import Layout

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


def result(url):
    return Result(url=url, outcome=Outcome.SKIPPED, fetched_at=NOON)


def write(path, mark, *urls, fields=("url",)):
    """Whether the file was gone on with, and its new mark as a job stores it."""
    with open_jsonl(path, Layout(fields), mark) as sink:
        resumed = sink.mark is not None
        sink.write(encode_line(Layout(fields).record(result(url))) for url in urls)
        return resumed, json.loads(json.dumps(sink.mark))


@given(st.text())
@example("\x1b\x80\x85\x9b\x9f\xa0\u2027\u2028\u2029\\\x85")
def test_any_text_is_one_line_without_controls(text):
    line = encode_line({"title": text}).decode()
    assert json.loads(line) == {"title": text}
    assert re.fullmatch("[^\x00-\x1f\x80-\x9f\u2028\u2029]*\n", line)


def test_a_record_without_a_page_has_nulls():
    record = Layout().record(result("a"))
    assert record["fetched_at"] == "2030-01-02T12:00:00.000Z"
    assert [record[key] for key in ("status", "html", "redirects")] == [None, None, []]


def test_whatever_follows_the_mark_is_cut_off(tmp_path):
    path = tmp_path / "pages.jsonl"
    _, mark = write(path, None, "a")
    path.write_bytes(path.read_bytes() + b'{"url":"b"}\n{"ur')
    assert write(path, mark, "b")[0]
    assert path.read_text() == '{"url":"a"}\n{"url":"b"}\n'


@pytest.mark.parametrize("content", ["", '{"url":"a"}', '{"url":"x"}\n', ' {"url":"a"}\n'])
def test_a_changed_file_starts_again(tmp_path, content):
    path = tmp_path / "pages.jsonl"
    _, mark = write(path, None, "a")
    path.write_text(content)
    assert not write(path, mark, "b")[0]
    assert path.read_text() == '{"url":"b"}\n'


def test_a_hole_that_a_power_cut_left_far_from_the_end_starts_the_file_again(tmp_path):
    path = tmp_path / "pages.jsonl"
    _, mark = write(path, None, *map(str, range(1000)))
    path.write_bytes(bytes(512) + path.read_bytes()[512:])
    assert not write(path, mark, "b")[0]


def test_other_fields_start_the_file_again(tmp_path):
    path = tmp_path / "pages.jsonl"
    _, mark = write(path, None, "a")
    assert not write(path, mark, "b", fields=["depth"])[0]
    assert path.read_text() == '{"depth":0}\n'
