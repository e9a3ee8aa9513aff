"""Text, Markdown, links and selectors give what the browser shows."""

from datetime import UTC, datetime

import pytest

import trawl
from tests.browsers import full_chromium
from trawl._model.task import Task
from trawl._store.codec import decode_result, encode_result, to_json
from trawl.testing._server import Reply

SHADOW = "<script>h.attachShadow({mode: '%s'}).innerHTML = '%s'</script>"

# What needs no style sheet and no script is the same on every backend.
PLAIN = {
    '<p><span style="display:none">000450</span>4.50': "4.50",
    '<p><span style="color:red; DISPLAY : none !important">0</span>4.50': "4.50",
    '<p><span style="--display:none; border:none">4</span>.50': "4.50",
    "<p>a<span hidden>b</span>": "a",
    "<div><template shadowrootmode=closed>In stock</template></div>": "In stock",
    "<div><template shadowrootmode=closed><p><template shadowrootmode=closed>a<slot></slot>"
    "</template>b</p></template></div>": "ab",
    "<div><template shadowrootmode=open>In stock</template>Loading<b>now</b></div>": "In stock",
    "<details><summary>Q</summary>A</details>": "Q\nA",
    "<div role=tabpanel>One</div><div role=tabpanel hidden>Two</div>": "One\nTwo",
    '<button aria-controls="x a">Q</button><hr><p id=a style="display:none">A': "Q\nA",
    '<a href="#a">Q</a><div id=a hidden>A<span hidden>0</span></div>': "Q\nA",
    "<h3><button aria-expanded=false>Q</button></h3><div hidden>A</div>": "Q\nA",
    '<div class="tab-pane" style="display:none">A</div><p hidden class=table>B': "A",
    "<button>More</button><p hidden>A</p><button>Buy</button><p hidden class=sold-out>B": (
        "More\nA\nBuy"
    ),
    "<input type=radio hidden><label>Q</label><div>A</div><div hidden>B</div>": "Q\nA\nB",
    "<div class=carousel-item hidden>A</div>": "A",
    "<svg><text>10</text><text>20</text></svg>": "10\t20",
    '<body style="display:none">Shown by a script': "Shown by a script",
}
STYLED = {
    "<style>span{display:block}</style><span>Berth 12</span><span>340 euros</span>": (
        "Berth 12\n340 euros"
    ),
    "<p style=display:flex><span>Berth 12</span><span>340 euros</span>": "Berth 12\t340 euros",
    "<p>Call <a style=display:inline-flex><b>us</b><b>free</b></a> now": "Call us free now",
    "<style>span{margin-right:6px}</style><span>New</span><span>Sale</span>": "New Sale",
    "<style>div{display:inline}</style><div>4</div><div>.50</div>": "4.50",
    "<p><span style=float:left>T</span>he tide": "The tide",
    "<style>p::after{content:attr(data-n)}</style><p data-n=17>Berths: </p>": "Berths: 17",
    r'<style>p::before{content:"<\"€\\"}</style><p>7': '<"€\\7',
    '<style>p::before{content:"-"}</style><p>7': "-7",
    r'<style>p::before{content:"\f101"} p::after{content:"→" / "next"}</style><p>a': "a",
    '<style>p::before{content:"home";font-family:"Material Icons"}</style><p>a': "a",
    '<style>p::after{content:"tip";opacity:0} p::before{content:url("x.png")}</style><p>a': "a",
    "<style>.x{display:none}</style><span class=x>000450</span>4.50": "4.50",
    "<style>.x{visibility:hidden}</style><p>a<a class=x>¶</a><p class='x wow'>b": "a\nb",
    "<div style=visibility:hidden><p style=visibility:visible>a</p><p>b</div>": "a",
    "<style>[hidden]{display:inline}</style><b hidden>a</b>": "a",
    "<style>.collapse,.x{display:none}</style><div class=collapse>A<b class=x>0</b></div>": "A",
    "<p style=white-space:pre-wrap>a\n  b": "a\n  b",
    "<div id=h>no</div>" + SHADOW % ("closed", "In stock"): "In stock",
    "<p id=h><b>b</b></p>" + SHADOW % ("open", "<div>a</div><slot></slot>"): "a\nb",
    "<p>7<span style=position:relative;top:-5px>50</span>": "7^50",
    "<p>7<small style=vertical-align:top>50</small>, 7.<small style=vertical-align:top>50": (
        "7^50, 7.50"
    ),
    "<p style=display:flex><span>$</span><span>19</span><span>.99</span>": "$19.99",
    "<p style=display:flex><span>12</span><span>4.50</span>": "12\t4.50",
    "<p><span style=font-size:0>000450</span>4.50": "4.50",
    "<h2>Tides<a href=#t style=opacity:0>¶</a></h2><p style=opacity:0>Fades": "Tides\nFades",
    "<p>Red<input value=1 style=opacity:0>": "Red",
    "<dialog>Session expired</dialog>a": "a",
    "<form><input name=attributes><input name=id><b hidden>x</b>a</form>": "a",
}


async def test_text_is_what_the_browser_shows(show):
    expected = PLAIN | STYLED
    assert {html: (await show(html)).text for html in expected} == expected


def test_without_a_browser_attributes_say_what_is_shown():
    headers = {"content-type": "text/html"}
    pages = {
        html: trawl.Page(url="http://a.test/", headers=headers, body=html.encode())
        for html in PLAIN
    }
    assert {html: page.text for html, page in pages.items()} == PLAIN


async def test_markdown_has_what_styles_strike_raise_or_lay_out_as_code(show):
    page = await show(
        "<style>.was{text-decoration:line-through} .up{vertical-align:super}"
        ".code{white-space:pre;font-family:monospace} .code span{display:block}</style>"
        "<p><span class=was>95</span> 60</p><p>2<span class=up>64</span></p>"
        "<div class=code><span>if a:</span><span>  b()</span></div>"
    )
    plain = await show("<p><del>95</del> 60<p>2<sup>64</sup><pre>if a:\n  b()</pre>")
    assert page.markdown == plain.markdown
    assert page.markdown == "~~95~~ 60\n\n2^64\n\n```\nif a:\n  b()\n```\n"


async def test_what_is_hidden_is_still_there_for_selectors_and_links(show):
    page = await show("<style>p{display:none}</style><p class=sku><a href=/x>7</a></p>shown")
    assert (page.text, page.markdown.strip(), page.first(".sku").text) == ("shown", "shown", "7")
    assert [link.text for link in page.links] == ["7"]
    assert page.first(".sku").attrs == {"class": "sku"}
    assert "trawl-" not in page.html + page.first("body").html


@pytest.mark.parametrize(
    "path",
    ["a>a>b", "a>div>a", "p>div>p", "form>form>b", "h1>h2>b", "li>li>b", "table>tr>td", "div>td>b"],
)
async def test_a_tree_that_no_parser_would_build_is_kept(show, path):
    page = await show(
        f"<main></main><script>let at = document.querySelector('main');"
        f"for (const tag of {path.split('>')}) at = at.appendChild(document.createElement(tag));"
        "at.append('inside'); document.querySelector('main').firstChild.append('after')</script>"
    )
    assert page.first(f"main>{path}").text == "inside"
    assert page.first("main>*").text.split() in (["inside", "after"], ["insideafter"])
    assert "trawl-" not in page.first("main").html


async def test_fields_have_the_state_that_a_script_gave_them(show):
    page = await show(
        "<input id=a value=old><input id=b type=checkbox><input id=c type=checkbox checked>"
        "<select id=d><option>M<option selected>S</select><textarea id=e>old</textarea>"
        "<input id=f type=password><input id=g><input id=h type=password value=hunter1>"
        "<script>a.value = '\"new'; b.checked = true; c.checked = false; d.value = 'M';"
        "e.value = '<new>'; f.value = g.value = 'hunter2'</script>"
    )
    assert page.first("#a").attrs["value"] == '"new'
    assert [box.attrs["id"] for box in page.css("[checked]")] == ["b"]
    assert [option.text for option in page.css("[selected]")] == ["M"]
    assert page.first("#e").text == "<new>"
    assert not page.css(":is(#f, #g, #h)[value]")
    assert 'value="old"' in page.html


async def test_what_was_typed_is_not_kept(show):
    html = "<input id=a><input id=b><script>a.oninput = () => b.value = a.value</script>"
    page = await show(html, actions=[trawl.Fill("#a", "one-time-code")])
    assert not page.css("[value]")


async def test_xhtml_is_laid_out_too(local, site):
    source = (
        '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script>1 &lt; 2</script></head>'
        '<body><div/>Oar: <![CDATA[<60>]]><b style="visibility:hidden">x</b></body></html>'
    )
    url = site.add("/x", Reply(source, content_type="application/xhtml+xml"))
    assert (await local.render(trawl.Request(url))).text == "Oar: <60>"


def add_frames(site):
    site.add("/in/deep", "<p>deep")
    site.add("/hidden", "<p>hidden")
    site.add(
        "/in/frame",
        "<title>Frame</title><body><meta name=robots content=noindex><h2>Inner</h2>"
        "<a href=next>next</a><img srcset='a.png 1x, b.png 2x'><iframe src=deep></iframe>",
    )
    elsewhere = site.add("/other", "<p class=far>far").replace("127.0.0.1", "localhost")
    return site.add(
        "/top",
        f"<p>before<iframe src=/in/frame>no</iframe>after</p><iframe src={elsewhere}></iframe>"
        "<iframe hidden src=/hidden></iframe><iframe width=1 height=1 src=/hidden></iframe>"
        "<iframe srcdoc='<b>inline</b>'></iframe>",
    )


@pytest.mark.parametrize("is_full", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_visible_frames_are_part_of_the_page(site, is_full):
    url = add_frames(site)
    async with trawl.open_renderer("local", browser=full_chromium() if is_full else None) as local:
        page = await local.render(trawl.Request(url, wait="load"))
        assert (await local.render(trawl.Request(url, wait_for=".far"))).first(".far")
    assert page.text.split() == ["before", "Inner", "next", "deep", "after", "far", "inline"]
    assert "## Inner" in page.markdown
    assert url.replace("/top", "/in/next") in [link.url for link in page.links]
    assert page.first("iframe img").attrs["srcset"].count(url.replace("/top", "/in/")) == 2
    assert (page.title, page.meta["robots"]) == (None, [])
    assert "Inner" not in page.html


async def test_an_object_gives_its_page_or_else_its_fallback(show, site):
    site.add("/inner", "<p>Inner")
    page = await show("<object data=/inner>No</object><object>Fallback</object>", wait="load")
    assert page.text == "Inner\nFallback"


async def test_a_frame_that_failed_leaves_no_place_for_another(show, site):
    site.add("/first", "<iframe srcdoc=a></iframe><iframe src=//localhost:1></iframe>")
    page = await show("<iframe src=/first></iframe>b<iframe srcdoc=c></iframe>", wait="load")
    assert page.text.split() == ["a", "b", "c"]


async def test_a_frameset_gives_its_frames(show, site):
    site.add("/menu", "<a href=/a>Menu</a>")
    site.add("/main", "<h1>Main</h1>")
    page = await show(
        "<title>Old</title><frameset cols=20%,*><frame src=/menu><frame src=/main>"
        "<noframes>Get a browser</noframes></frameset>",
        wait="load",
    )
    assert (page.title, page.text, page.first("h1").text) == ("Old", "Menu\nMain", "Main")


async def test_a_stored_page_shows_the_same(show):
    page = await show("<style>b{display:none}</style><b>000450</b>4.50")
    result = trawl.Result(
        url=page.url, outcome=trawl.Outcome.OK, page=page, fetched_at=datetime.now(UTC)
    )
    stored = decode_result(to_json(Task(url=page.url)), *encode_result(result))
    assert stored.page.text == "4.50"
