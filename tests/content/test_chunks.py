"""Chunks of Markdown: where they are cut, and that nothing is lost."""

import hashlib
import random
import re

import pytest

import trawl
from tests.content.test_markdown_round_trip import GFM
from tests.content.test_views import page_of
from tests.sites.python_docs import DOCS
from trawl._content.chunks import chunks_of


def texts_of(html, max_chars):
    return [chunk.text for chunk in page_of(html).chunks(max_chars)]


def test_each_section_has_its_path_of_plain_headings():
    page = page_of(
        "<p>Intro<h1>The <code>a_b</code> <b>module</b><a href=#x>¶</a></h1><h3>Deep</h3><p>One"
        "<pre># no heading</pre><h2>Empty</h2><h2><a href=/b>2 * 3</a></h2><p>Two<h1>Next</h1>"
    )
    assert [(chunk.headings, chunk.text.split("\n")[-1]) for chunk in page.chunks(1000)] == [
        ((), "Intro"),
        (("The a_b module", "Deep"), "```"),
        (("The a_b module", "Empty"), "## Empty"),
        (("The a_b module", "2 * 3"), "Two"),
        (("Next",), "# Next"),
    ]


def test_a_chunk_has_its_url_and_the_hash_of_its_text():
    page = page_of("<nav><a href=/>Home</a></nav><main><p>Hemp rope, sold by the metre.</main>")
    [chunk] = page.main_content.chunks(100)
    assert chunk == trawl.Chunk(page.url, (), "Hemp rope, sold by the metre.")
    assert chunk.hash == hashlib.sha256(chunk.text.encode()).hexdigest()


def test_a_page_with_no_markdown_has_no_chunks_and_a_bad_size_is_refused():
    assert page_of("<p> </p>").chunks(10) == []
    assert trawl.Page(url="https://a.test/", body=b"\0\1").chunks(10) == []
    with pytest.raises(ValueError, match="max_chars"):
        page_of("<p>Rope").chunks(0)


@pytest.mark.parametrize(
    ("html", "max_chars", "expected"),
    [
        ("<p>aa<p>bb<p>cc", 6, ["aa\n\nbb", "cc"]),
        ("<p>Before<pre>a\n\nb</pre><p>After", 12, ["Before", "```\na\n\nb\n```", "After"]),
        (
            "<pre><code class=language-py>if a:\n    b()\nc()</code></pre>",
            19,
            ["```py\nif a:\n```", "```py\n    b()\n```", "```py\nc()\n```"],
        ),
        (
            "<table><tr><th>N<tr><td>1<tr><td>2<tr><td>3</table>",
            25,
            ["| N |\n| --- |\n| 1 |\n| 2 |", "| N |\n| --- |\n| 3 |"],
        ),
        ("<ul><li>one<li>two<li>three</ul>", 12, ["- one\n- two", "- three"]),
        (
            "<ul><li>Aa<ul><li>Bb<pre>if a:\n  b</pre></ul><li>Cc</ul>",
            17,
            ["- Aa\n  - Bb", "```\nif a:\n  b\n```", "- Cc"],
        ),
        ("<blockquote><p>one<p>two</blockquote>", 8, ["> one", "> two"]),
        ("<p>It is 1.5 m. So is that. Buy it", 20, ["It is 1.5 m.", "So is that. Buy it"]),
        ("<p>海は広い。船は小さい。", 7, ["海は広い。", "船は小さい。"]),
        (
            "<p>Read all of <a href=//a.test/>the. rules</a> now",
            30,
            ["Read all of", "[the. rules](https://a.test/)", "now"],
        ),
        ("<p>abcdefg h", 3, ["abc", "def", "g h"]),
    ],
)
def test_where_a_section_is_cut(html, max_chars, expected):
    assert texts_of(html, max_chars) == expected


def random_html(chance, words, depth=0):
    def some(most, gap=" "):
        return gap.join(next(words) for _ in range(chance.randint(1, most)))

    def block():
        tag = chance.choice(["p", "p", "h1", "h2", "h3", "pre", "table", "li", "blockquote"])
        if tag == "table":
            rows = (f"<tr><td>{some(9)}<td>{some(1)}" for _ in range(chance.randint(0, 5)))
            return f"<table><tr><th>H<th>H{''.join(rows)}</table>"
        if tag in ("li", "blockquote") and depth < 3:
            inner = f"<{tag}>{random_html(chance, words, depth + 1)}</{tag}>"
            return f"<ol>{inner}</ol>" if tag == "li" else inner
        return f"<{tag}>{some(12, chance.choice([' ', '. ', '<br>', '<br><br>  ']))}</{tag}>"

    return "".join(block() for _ in range(chance.randint(1, 5)))


def code_in(markdown):
    return [token.content for token in GFM.parse(markdown) if token.type == "fence"]


@pytest.mark.parametrize("seed", range(4))
def test_random_pages_keep_every_word_once_within_the_limit(seed):
    chance = random.Random(seed)
    for _ in range(60):
        page = page_of(random_html(chance, (f"w{n}" for n in range(10**6))))
        max_chars = chance.choice([6, 20, 50, 120, 400])
        texts = [chunk.text for chunk in page.chunks(max_chars)]
        assert all(0 < len(text) <= max_chars for text in texts)
        assert re.findall(r"w\d+", " ".join(texts)) == re.findall(r"w\d+", page.markdown)
        if max_chars >= 50:
            code = "".join(code for text in texts for code in code_in(text))
            assert "".join(code.split()) == "".join("".join(code_in(page.markdown)).split())


@pytest.mark.slow
def test_python_s_tutorial_keeps_each_code_block_that_fits():
    page = page_of((DOCS / "tutorial/controlflow.html").read_text())
    whole = [code for code in code_in(page.markdown) if len(code) < 580]
    chunked = [code for chunk in page.chunks(600) for code in code_in(chunk.text)]
    assert len(whole) > 30
    assert set(whole) <= set(chunked)


def test_links_with_no_space_between_them_stay_whole():
    links = [f"[Pier {n}](https://a.test/{n})" for n in range(5)]
    chunks = chunks_of("".join(links), "https://a.test/", 40)
    assert [chunk.text for chunk in chunks] == links
