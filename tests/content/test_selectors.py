import pytest
from hypothesis import given
from hypothesis import strategies as st

import trawl
from trawl._config.settings import CrawlSettings, OutputSettings
from trawl._model.extraction import Extraction
from trawl._model.page import document_of

SHOP = """<h1>Ropes <small>new</small></h1>
<div class="c sale" id=1>
  <b>Hemp</b> 4.50 <a href=hemp>More</a><div class=c id=2><p>Jute</p></div><p>Tarred</p>
</div>
<dl><dt>Length</dt> <!-- metres --> <dd>12</dd><dt>Colour</dt><dd>Tan</dd></dl>"""


def page_of(html):
    headers = {"content-type": "text/html; charset=utf-8"}
    return trawl.Page(url="https://a.example/x/y", body=html.encode(), headers=headers)


def items_of(html, *fields, each=None):
    return Extraction(fields, each).apply(page_of(html))[0]


def texts(elements):
    return [element.text for element in elements]


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("//h1/text()", ["Ropes "]),
        ("//a/@href", ["hemp"]),
        ("//comment()", ["metres"]),
        ("normalize-space(//h1)", ["Ropes new"]),
        ("count(//dd)", [2]),
        ("//dd = 12", [True]),
        ("//nothing", []),
        ("id('2')/p/text()", ["Jute"]),
        ("//*[has-class('sale', 'c')]/@id", ["1"]),
        (r"//dd[re:test(., '^\d+$')]/text()", ["12"]),
        ("//dt[(. = 'Length') or (. = 'a[$b:c(')]/following-sibling::dd[1]/text()", ["12"]),
    ],
)
def test_xpath_gives_each_kind_of_result_as_a_list(expression, found):
    assert page_of(SHOP).xpath(expression) == found


def test_xpath_and_css_give_the_same_elements():
    page = page_of(SHOP + "<table><td>a</table><x-a><template shadowrootmode=open><i>s</template>")
    assert page.xpath("//table/tbody/tr/td | //x-a/i") == page.css("td, i") != []
    outer = page.first(".c")
    assert texts(outer.xpath("./p")) == ["Tarred"]
    assert outer.xpath(".//a")[0].url("href") == "https://a.example/x/hemp"
    assert outer.xpath("//h1")[0].first("small").xpath("..") == page.css("h1")


def test_a_variable_stays_text():
    page, text = page_of("<p>a'b\"c<p>d"), "a'b\"c"
    assert texts(page.xpath("//p[. = $expression]", expression=text)) == [text]
    assert page.xpath("//p[. = $text]", text="' or '1") == []


PIECES = (
    "<p>|</p>|<a href=#>|</a>|<table>|<td>|<svg viewBox=1>|<o:p>|<b @click=a :b {{c}} d\x01=\x02>"
    "|<i hidden>|<!--a--b--->|<template shadowrootmode=open>|</template>|<slot>|<a<b>|é |\f|\ufffe"
    "|<?x?>|<![CDATA[y]]>|<b xmlns=a xml:id=1 xml:lang=b id=1>"
)


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=30))
def test_xpath_sees_the_tree_that_css_sees(pieces):
    page = page_of("<body>" + "".join(pieces))
    page.css(':scope :has-text("é")')
    assert page.xpath("//*") == page.css("*")
    for element in page.css("*"):
        assert element.xpath("*") == element.children == element.css(":scope > *")
        assert element.xpath("count(@*)") == [len(element.attrs)]
        assert element.xpath("string()")[0].count("é") == element._node.text().count("é")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("//a[", "not valid XPath"),
        ("", "not valid XPath"),
        ("//a\0", "not valid XPath"),
        ("//a[@b and ends-with(., 'x')]", r"ends-with\(., 'x'\); trawl takes XPath 1.0"),
        ("//a[contains(@b)]", r"contains\(@b\)"),
        ("//a[re:test(., '(')]", "re:test"),
        ("//a[has-class()]", "has-class"),
        ("//a[@b and . = $c]", r"Nothing gives \$c"),
        ("//a[@b and @xlink:href]", r'\*\[name\(\)="xlink:href"\]'),
    ],
)
def test_bad_xpath_is_refused_even_if_no_page_would_reach_the_mistake(expression, message):
    with pytest.raises(ValueError, match=message):
        trawl.Page(url="https://a.example/", body=b"%PDF-").xpath(expression)


def test_scope_is_the_element_and_nothing_else_matches_it():
    page = page_of(SHOP)
    outer, inner = page.css(".c")
    assert inner.css(":scope") == [inner]
    assert texts(inner.css(":scope > p")) == ["Jute"]
    assert texts(outer.css(":SCOPE > p")) == ["Tarred"]
    assert outer.css(":scope > b, .c") == [outer.first("b"), inner]
    assert (outer.css(":scope.sale"), inner.css(":scope.sale")) == ([outer], [])
    assert page.css(":scope") == page.css("html")
    assert page_of("<p title=':scope,'>a").first("[title=':scope,']").text == "a"


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        ('p:has-text("NEXT page")', "a"),
        ("p:has-text( next )", "ab"),
        ("p:has-text('it\\'s (1), \"so\"')", "c"),
        ('p:has-text("\\53 trasse")', "d"),
        ('p:has-text("secret")', ""),
        ('script:has-text("secret")', "s"),
        ('p:has-text("page next")', ""),
        ('div:has-text("page next")', "v"),
        ('p:not(:has-text("next")):has-text("s")', "cd"),
        ('p:has(> b:has-text("ext")) + p', "b"),
    ],
)
def test_has_text(selector, ids):
    page = page_of(
        "<div id=v><p id=a>N<b>ext</b>\n &nbsp;page<p id=b>Next<script id=s>secret</script>"
        '<p id=c>It\'s (1), "so"<p id=d>Straße</div>'
    )
    assert "".join(element.attrs["id"] for element in page.css(selector)) == ids


def test_a_selector_leaves_no_trace():
    page, fresh = page_of(SHOP), page_of(SHOP)
    assert page.first(".c").css(':scope :has-text("e")')
    for view in ("html", "attrs", "markdown"):
        assert getattr(page.first(".c"), view) == getattr(fresh.first(".c"), view)


def test_an_elements_neighbours_are_elements():
    page = page_of(SHOP)
    first, value, *others = page.first("dl").children
    assert (first.next_sibling, value.previous_sibling) == (value, first)
    assert (first.previous_sibling, others[-1].next_sibling) == (None, None)
    assert value.siblings == [first, *others]
    assert value.parent.tag == "dl"
    assert (page.first("html").parent, page.first("html").siblings) == (None, [])


@pytest.mark.parametrize(
    ("selector", "value"),
    [
        ("//h1", "Ropes new"),
        ("//a/@href", "https://a.example/x/hemp"),
        ("//a@href", "https://a.example/x/hemp"),
        ("(//div)[2]/@id", "2"),
        ("//b | //h1/@id", "Hemp"),
        ("//div[@id=1]/text()", "4.50"),
        ("(count(//dt))", 2),
        ("(//dd div 8)", 1.5),
        ("(boolean(//video))", False),
        ("(number(//h1))", None),
        ("(string(//video))", None),
        ('dt:has-text("colour") + dd', "Tan"),
    ],
)
def test_extracted_values(selector, value):
    [item] = items_of(SHOP, f"a={selector}")
    assert (item["a"], type(item["a"])) == (value, type(value))


def test_each_takes_either_kind_of_selector_with_either_kind_of_field():
    fields = ("term=:scope", "same=.", "value=./following-sibling::dd[1]", "page=//small")
    for each in ("dt", "//dt"):
        assert items_of(SHOP, *fields, "both=//video | ./text()", each=each) == [
            {"term": term, "same": term, "value": value, "page": "new", "both": term}
            for term, value in (("Length", "12"), ("Colour", "Tan"))
        ]


@pytest.mark.parametrize("selector", ["source@data-srcset", "//source/@data-srcset"])
def test_each_url_of_a_srcset_is_made_absolute(selector):
    html = "<source data-srcset='a.jpg, /w_1,h_2/b.jpg  2x,data:image/gif;base64,R0 3x,'>"
    images = "https://a.example/x/a.jpg, https://a.example/w_1,h_2/b.jpg 2x"
    assert items_of(html, f"a={selector}") == [{"a": f"{images}, data:image/gif;base64,R0 3x"}]


@pytest.mark.parametrize("selector", [".c, p, dd", "//div | //p | //dd"])
def test_select_takes_the_outermost_matches(selector):
    found = document_of(page_of(SHOP)).outermost(selector)
    assert [element.tag for element in found] == ["div", "dd", "dd"]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"extract": ["a=.price ::text"]}, "write .price,"),
        ({"extract": ["a=li a::attr(href)"]}, "write li a@href."),
        ({"extract": ["a=::attr('id')"]}, "write @id."),
        ({"extract": ["a=a:contains('Next')"]}, "Write :has-text('Next')"),
        ({"extract": ["a=text=Next"]}, 'a:has-text("Next")'),
        ({"extract": ["a=count(//a)"]}, "write (count(//a))"),
        ({"extract": ["a=> p"]}, ":scope > p"),
        ({"each": "xpath=//a"}, "Write //a without"),
        ({"each": "//a/@href"}, "must select elements"),
        ({"each": "(count(//a))"}, "must select elements"),
        ({"select": "(//p/text())[1]"}, "must select elements"),
        ({"select": "main >> p"}, "a space in place of >>"),
    ],
)
def test_another_tools_selector_is_refused_with_the_spelling_that_works(options, remedy):
    with pytest.raises(trawl.ConfigError) as refusal:
        (OutputSettings if "select" in options else CrawlSettings)(**options)
    assert remedy in str(refusal.value)


def test_css_in_python_says_what_works():
    with pytest.raises(ValueError, match=r"select a and read the element's .attrs\['href'\]"):
        page_of(SHOP).css("a::attr(href)")
    with pytest.raises(ValueError, match=r"xpath\(\) takes"):
        page_of(SHOP).first("//a")


@pytest.mark.parametrize("selector", ['//a[has-class("next")]', '//a[re:test(., "Next")]'])
def test_the_browser_is_given_no_function_that_it_lacks(selector):
    with pytest.raises(trawl.ConfigError, match="The browser evaluates"):
        trawl.Click(selector)
