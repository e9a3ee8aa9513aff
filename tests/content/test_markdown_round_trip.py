"""Random pages, full of what looks like Markdown, go through a GFM parser and come back."""

import html
import random

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from tests.content.test_views import page_of

GFM = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
WORDS = [
    *"*_`~#>-+=|:![]()<&;\\.\"'$^/@€。海é1a",
    *[" "] * 12,
    *("word", "**", "__", "~~", "```", "~~~", "---", "===", "1.", "2)", "\n", "\t", "    ", "\xa0"),
    *("[a](b)", "[a]: b", "[x] ", "![", "<b>", "<!--", "<1@a.b>", "<a:b>", "&amp;", "&#35;", "amp"),
    *("|-|-|", ":-:", "# ", "- ", "> ", "\x01", "\u2028"),
]
SHOWN = [word for word in WORDS if word.strip() and word.isprintable()]
INLINE = ["b", "i", "del", "code", "span", "a href='/a(b'", "a href=/?a&amp;amp;b", "br"]
BLOCKS = ["p", "div", "blockquote", "ul><li", "ol><li", "ol start=3><li", "h2", "hr", "table"]


def random_inline(chance, depth=0):
    parts = []
    for _ in range(chance.randint(1, 4)):
        if depth < 3 and chance.random() < 0.4:
            tag = chance.choice(INLINE)
            inner = random_inline(chance, depth + 1)
            parts.append(
                f"a<br>{html.escape(chance.choice(SHOWN))}"
                if tag == "br"
                else f"<{tag}>{inner}</{tag.split()[0]}>"
            )
        else:
            parts.append(html.escape(chance.choice(WORDS)))
    return "".join(parts)


def random_blocks(chance, depth=0):
    parts = []
    for _ in range(chance.randint(1, 3)):
        tag = chance.choice(BLOCKS)
        if tag == "table":
            cells = [f"<td>{random_inline(chance)}" for _ in range(4)]
            parts.append("<table><tr>{}{}<tr>{}{}</table>".format(*cells))
            continue
        is_leaf = tag in ("p", "h2") or depth > 2 or chance.random() < 0.5
        inner = random_inline(chance) if is_leaf else random_blocks(chance, depth + 1)
        if tag.endswith("li"):
            inner += f"<li>{random_inline(chance)}"
        parts.append(f"<{tag}>{inner}</{tag.split()[0].partition('>')[0]}>")
    return "".join(parts)


def characters(source):
    """Each character that is shown, with what it stands in. Bold and italic may be given up."""
    found = []
    for node in LexborHTMLParser(source).body.traverse(include_text=True):
        if node.is_text_node:
            around, parent, url = [], node.parent, None
            while parent.tag != "body":
                around.append({"s": "del", "th": "td"}.get(parent.tag, parent.tag))
                url = url or parent.attrs.get("href")
                parent = parent.parent
            blocks = [tag for tag in around if tag in ("blockquote", "ul", "ol", "h2", "td")]
            place = (blocks, "del" in around, "code" in around, url and url.split("example")[-1])
            found += [(c, place) for c in node.text_content if c.isprintable() and c != " "]
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_parser_reads_back_what_the_page_shows(seed):
    chance = random.Random(seed)
    for _ in range(100):
        source = random_blocks(chance)
        markdown = page_of(source).markdown
        assert characters(GFM.render(markdown)) == characters(source), (source, markdown)
