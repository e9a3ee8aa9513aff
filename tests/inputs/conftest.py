import pytest

from trawl._config.settings import InputSettings
from trawl._inputs import check_sources, read_sources


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save a list under a name, and read it back."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="list", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = InputSettings(**options)
        check_sources([name], settings)
        return list(read_sources([name], settings))

    return read
