"""A hash router's heading anchors are not pages, and its other routes are."""

import pytest

from trawl import Page

APP = "https://docs.example/"
HEADING = '<h2 id="größe">Size</h2>'
DOCSIFY = '<h1 id="a"><a class="anchor" data-id="a">A</a></h1>'
OWN = "#/fees?id=gr%C3%B6%C3%9Fe"


@pytest.mark.parametrize(
    ("route", "html", "links", "expected"),
    [
        ("#/fees", HEADING, [OWN], ["#/fees"]),
        ("#/fees", HEADING, [OWN, "#/tides", "#/tides?id=neap"], ["#/fees", "#/tides", "#/tides"]),
        ("#/fees", DOCSIFY, ["#/tides?id=neap", "#/?id=a"], ["#/tides", "#/"]),
        (
            "#/fees",
            DOCSIFY,
            ["#/tides?id=neap&year=3", "#/a?b=c&id=d"],
            ["#/tides?year=3", "#/a?b=c"],
        ),
        ("", HEADING, ["#/?id=größe"], ["#/"]),
        ("#/fees", "", ["#/tides#neap", "#!/tides#neap"], ["#/tides", "#!/tides"]),
        ("#/fees", HEADING, [OWN, "#/item?id=rope"], ["#/fees", "#/item?id=rope"]),
    ],
)
def test_a_link_loses_its_heading_anchor(route, html, links, expected):
    assert links_of(route, html, links) == expected


@pytest.mark.parametrize(
    ("route", "html", "links"),
    [
        ("#/", "", ["#/item", "#/item?id=7", "#/item?id=rope", "#/item?id="]),
        ("#/item", '<h2 id="7">Rope</h2>', ["#/item?id=7"]),
        ("#/item", '<li id="rope">Rope', ["#/item?id=rope"]),
        (
            "#/item?id=rope",
            '<h1 id="rope">Rope</h1>',
            ["#/item", "#/item?id=rope", "#/item?id=oar"],
        ),
        ("#/fees", DOCSIFY, ["#/item?id=7", "#/item?pid=rope", "shop/#/item?id=rope", "?id=rope"]),
    ],
)
def test_a_route_that_may_be_a_page_is_kept(route, html, links):
    assert links_of(route, html, links) == links


def links_of(route, html, links):
    html += "".join(f'<a href="{link}">Link</a>' for link in links)
    page = Page(
        url=APP + route, headers={"content-type": "text/html;charset=utf-8"}, body=html.encode()
    )
    return [link.url.removeprefix(APP) for link in page.links]
