from pathlib import Path

import pytest

from tests.cli.running import trawl
from tests.content.pdfs import LOCKED, lines, pdf_of
from trawl.testing._server import Reply

pytestmark = pytest.mark.slow

PDF = pdf_of(lines("*Tides*"))


@pytest.fixture
def render(site):
    site.pages |= {
        "/page": "<h1>Tides</h1><p>2<sup>64</sup>",
        "/pdf": Reply(PDF, content_type="application/pdf"),
        "/locked": Reply(pdf_of("", trailer=LOCKED), content_type="application/pdf"),
        "/json": Reply("[1]", content_type="application/json"),
    }
    return lambda line: trawl("render", *f"{site.base}{line} --backend http".split())


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("/page --format markdown", b"# Tides\n\n2^64\n"),
        ("/page --format text", b"Tides\n2^64\n"),
        ("/page --format markdown --select h1", b"# Tides\n"),
        ("/pdf --format markdown --main-content", b"\\*Tides\\*\n"),
        ("/pdf --format text", b"*Tides*\n"),
        ("/pdf", PDF),
        ("/json --format markdown", b"[1]\n"),
    ],
)
async def test_render_prints_a_format(render, line, printed):
    ended = await render(line)
    assert (ended.status, ended.stdout, ended.stderr) == (0, printed, "")


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("/locked --format text", 1, "encrypted"),
        ("/json --format html", 1, "gave no html"),
        ("/page --format text --select h2", 1, "h2 matched nothing"),
        ("/page --select h1", 2, "add --format markdown"),
        ("/page --format text --screenshot", 2, "not both"),
    ],
)
async def test_render_says_why_it_prints_nothing(render, line, status, said):
    ended = await render(line)
    assert (ended.status, ended.stdout) == (status, b"")
    assert said in ended.stderr


async def test_a_pdf_gets_a_markdown_file(site):
    url = site.add("/a.pdf", Reply(PDF, content_type="application/pdf"))
    await trawl("crawl", url, "--backend", "http", "--select", "main", "-o", "out/")
    [file] = Path("out").rglob("a.pdf.md")
    assert file.read_text().endswith("\n\\*Tides\\*\n")
