"""What a page is about, without the rest."""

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


def article(middle=""):
    return page_of(
        f"<title>The herring season</title><header><nav><ul>{MENU}</ul></nav></header>"
        f"<main><article><h1>The herring season</h1>{''.join(PROSE[:3])}{middle}"
        f"{''.join(PROSE[3:])}</article></main>"
        '<footer><p>© 2026 The Harbour Post. <a href="/privacy">Privacy policy</a></p></footer>'
    )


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
