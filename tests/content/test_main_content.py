"""What a page is about, without the rest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trawl

MENU = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "News", "Contact"))
PROSE = [
    f"<p>On day {n}, the boats left the harbour before dawn, and the crews hauled their nets until "
    "the light failed. The catch was smaller than last year, the skippers said.</p>"
    for n in range(6)
]


def page_of(html):
    headers = {"content-type": "text/html; charset=utf-8"}
    return trawl.Page(url="https://a.example/post", headers=headers, body=html.encode())


def article_html(middle=""):
    return (
        f"<title>The herring season</title><header><nav><ul>{MENU}</ul></nav></header>"
        f"<main><article><h1>The herring season</h1>{''.join(PROSE[:3])}{middle}"
        f"{''.join(PROSE[3:])}</article></main>"
        '<footer><p>© 2026 The Harbour Post. <a href="/privacy">Privacy policy</a></p></footer>'
    )


def article(middle=""):
    return page_of(article_html(middle))


def test_it_has_the_article_and_leaves_the_page_whole():
    page = article('<p>The harbour master has published <a href="/log">the log</a> of it all.</p>')
    content = page.main_content
    assert content.text.count("On day") == 6
    assert "[the log](https://a.example/log)" in content.markdown
    assert [link.url for link in content.links] == ["https://a.example/log"]
    for form in (content.text, content.markdown, content.html):
        assert "Contact" not in form
        assert "Privacy" not in form
    assert len(page.links) == 5
    assert "Privacy" in page.text


def test_it_opens_with_the_title_and_not_the_name_of_the_site():
    html = article_html().replace("<header>", '<header><h1><a href="/">The Harbour Post</a></h1>')
    assert page_of(html).main_content.markdown.startswith("# The herring season\n\nOn day 0")


@pytest.mark.parametrize(("kind", "opening"), [("article", "On day 0"), ("website", "The herring")])
def test_a_headline_apart_from_its_article_is_left_to_the_title(kind, opening):
    page = page_of(
        f'<title>The herring season</title><meta property="og:type" content="{kind}">'
        f"<header><h1>The herring season</h1></header><div>{''.join(PROSE)}</div>"
    )
    assert page.main_content.text.startswith(opening)


@pytest.mark.parametrize(
    "part",
    [
        "<h2>Share</h2><pre><code>home\n\n  login</code></pre>",
        "<table><tr><th>Boat<th>Catch<tr><td><a href=/a>Login</a><td>"
        "<tr><td>Gull<td>Nine tonnes, which was the most that any boat landed this year.</table>",
        "<ol><li>Mend the nets before the season opens, and tar the hull.<li><a href=/a>Home</a>"
        "<li>Sell the catch at the morning auction, where prices are best.</ol>",
        '<math display="block"><msup><mi>x</mi><mn>2</mn></msup></math>',
        '<figure><img src="/boat.jpg" alt="A boat"></figure>',
    ],
)
def test_what_is_in_the_midst_of_the_text_comes_out_as_in_the_whole_page(part):
    page = article(part)
    assert page.main_content.markdown == page.first("article").markdown


def test_nothing_else_can_be_reached_from_it():
    assert article().main_content.xpath("//a") == []


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (" ", ""),
        ("<title>Empty</title><script>let a</script>", ""),
        ("Hello", "Hello"),
        ("<h1>Hello</h1>", "Hello"),
        ("<nav><a href=/a>Home</a></nav>", "Home"),
        ("<h1>Closed</h1><p>Back on Monday.</p>", "Closed\nBack on Monday."),
        (f"<nav><ul>{MENU}</ul></nav><main><h1>Fees</h1><p>None.</p></main>", "Fees\nNone."),
        ("<frameset><frame src=/a></frameset>", ""),
    ],
)
def test_a_tiny_page_keeps_what_little_it_has(html, text):
    assert page_of(html).main_content.text == text


def test_what_is_not_html_has_none():
    headers = {"content-type": "application/json"}
    assert trawl.Page(url="https://a.example/", headers=headers, body=b"{}").main_content is None


def test_a_thread_in_noscript_is_read():
    page = page_of(f'<div id="app">Loading</div><noscript>{"".join(PROSE)}</noscript>')
    assert page.main_content.text.count("On day") == 6


@pytest.mark.parametrize("opening", ["<div>", "<ul><li>", "<table><tr><td>", "<span>", "<article>"])
def test_a_deep_page(opening):
    page = page_of(f"<nav><ul>{MENU}</ul></nav>{opening * 3000}{''.join(PROSE)}")
    assert page.main_content.text.count("On day") == 6


def test_a_long_page_loses_no_paragraph():
    assert article(PROSE[0] * 5000).main_content.text.count("On day") == 5006


TAGS = ("div", "main", "nav", "p", "pre", "ul", "li", "table", "td", "h1", "h2", "a href=/a", "b")
PIECES = [*(f"<{tag}>" for tag in TAGS), *(f"</{tag}>" for tag in TAGS), "<br>", "<img>", PROSE[0]]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "one", " two ", "\xa0"]), max_size=40))
def test_its_words_are_some_of_the_pages_in_their_order(pieces):
    page = page_of(f"<body>{''.join(pieces)}")
    kept, whole = page.main_content.text.split(), iter(page.text.split())
    assert bool(kept) == bool(page.text.split())
    assert all(word in whole for word in kept)


def test_a_short_main_part_is_not_joined_by_an_unmarked_menu():
    menu = "".join(
        f'<li class="nav-item"><a href="../p{n}/" class="nav-link">Page {n}</a></li>'
        for n in range(14)
    )
    line = "No heading here, only this short line."
    page = page_of(
        '<title>Notes - My Docs</title><div class="navbar"><div class="container">'
        f'<a class="navbar-brand" href="..">My Docs</a><ul class="nav navbar-nav">{menu}</ul>'
        '</div></div><div class="container"><div class="row">'
        f'<div class="col-md-9" role="main"><p>{line}</p></div></div></div>'
        '<footer><p>Documentation built with <a href="/mkdocs">MkDocs</a>.</p></footer>'
        '<div class="modal"><p>From here you can search these documents.</p></div>'
    )
    assert page.main_content.text == line
