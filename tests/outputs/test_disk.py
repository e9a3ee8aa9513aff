import os
import subprocess
import sys

import pytest
import trio

from trawl._outputs import disk


def test_a_draft_that_a_kill_left_is_swept_and_one_in_use_is_not(tmp_path):
    (left := tmp_path / ".trawl-partial-left").mkdir()
    (left / "a.csv").write_text("ha")
    with disk.replacing(tmp_path / "a.csv") as first:
        first.write_text("a")
        with disk.replacing(tmp_path / "b.csv") as second:
            second.write_text("b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.csv": "a",
        "b.csv": "b",
    }


@pytest.mark.slow
def test_putting_a_file_again_uses_up_the_draft_that_a_kill_left(tmp_path):
    dying = (
        "import os, pathlib; from trawl._outputs import disk;"
        "pathlib.Path.replace = lambda *_: os._exit(9); disk.put(pathlib.Path('a.md'), b'old')"
    )
    assert subprocess.run([sys.executable, "-c", dying], cwd=tmp_path).returncode == 9
    disk.put(tmp_path / "a.md", b"new")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.md"]


async def test_a_pipe_without_a_reader_is_told_of_and_waited_for(tmp_path, caplog, autojump_clock):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(trio.TooSlowError), trio.fail_after(1):
        await disk.open_stream(pipe)
    assert caplog.messages == [f"Waiting for a reader of the pipe {pipe}."]
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with await disk.open_stream(pipe) as stream:
            assert os.get_blocking(stream.fileno())
            stream.write(b"line")
        assert reader.read() == b"line"
