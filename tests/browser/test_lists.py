"""Whole lists on a real browser: scrolled, paginated and opened."""

import pytest
import trio

import trawl
from trawl import Click, ClickAll, Paginate, Reason, RenderError, Request, Scroll
from trawl._browser.page import lists, tab
from trawl.testing._server import Reply

pytestmark = pytest.mark.usefixtures("short_grace")

# 60 rows, of which `draw(first, count)` shows those on the screen. Rows 20 to 29 are the same.
VIRTUAL = """<!doctype html><h1>Boats</h1>
<style>.row { height: 50px } .placed .row { position: absolute; top: 0; width: 100% }</style>
<div id=pane style="height: 600px; overflow: auto">
<div id=list style="position: relative"></div></div>
<footer>The end</footer>
<script>
const label = (n) => (n >= 20 && n < 30 ? "Free" : `Boat ${n}`);
const div = (properties) => Object.assign(document.createElement("div"), properties);
const row = (n) => div({ className: "row", textContent: label(n) });
const range = (first, count) => Array.from({ length: count }, (_, n) => first + n);
const spacer = (rows) => div({ style: `height: ${rows * 50}px` });
const place = (element, n) => ((element.style.transform = `translateY(${n * 50}px)`), element);
const redraw = () => {
  const top = Math.max(pane.scrollTop, -pane.getBoundingClientRect().top);
  draw(Math.min(Math.floor(top / 50), 44), 16);
};
addEventListener("scroll", redraw, true);
addEventListener("DOMContentLoaded", redraw);
list.style.height = "3000px";
</script>"""
BOATS = ["Free" if 20 <= n < 30 else f"Boat {n}" for n in range(60)]
DRAWN = {
    "made anew between spacers": """draw = (first, count) =>
        list.replaceChildren(spacer(first), ...range(first, count).map(row))""",
    "recycled, out of order": """list.className = "placed"; list.append(...range(0, 16).map(row));
        draw = (first, count) => range(first, count).forEach(
            (n) => (place(list.children[n % 16], n).textContent = label(n)))""",
    "rewritten in a parent that moves": """const moving = list.appendChild(spacer(16));
        moving.append(...range(0, 16).map(row));
        draw = (first) => [...place(moving, first).children].forEach(
            (element, n) => (element.firstChild.data = label(first + n)))""",
    "scrolled by the window": """pane.style = ""; list.className = "placed";
        draw = (first, count) => list.replaceChildren(
            ...range(first, count).map((n) => place(row(n), n)).reverse())""",
}

# Three pages of three rows, of which `turn()` shows the next.
PAGED = """<!doctype html><h1>Boats</h1><ul id=list></ul><p id=counter></p>
<button id=next>Next</button><footer>The end</footer>
<script>
let page = 0;
const rows = () => [1, 2, 3].map((n) => 3 * page + n)
  .map((n) => `<li><a href=/boats/${n}>Boat ${n}</a>`).join("");
const show = () => ((list.innerHTML = rows()), (counter.textContent = `Page ${page + 1} of 3`));
show();
next.onclick = () => turn();
</script>"""
TURNED = {
    "replaced until disabled": "turn = () => (page++, show(), (next.disabled = page === 2))",
    "replaced until nothing is new": "turn = () => ((page = Math.min(page + 1, 2)), show())",
    "replaced in a circle": "turn = () => ((page = (page + 1) % 3), show())",
    "appended until gone": """turn = () => (
        page++, list.insertAdjacentHTML("beforeend", rows()), page === 2 && next.remove())""",
    "appended by drawing all anew": "turn = () => page < 2 && (page++, (list.innerHTML += rows()))",
    "appended again and again": """turn = () => (
        (page = Math.min(page + 1, 2)), list.insertAdjacentHTML("beforeend", rows()))""",
    "with a counter in bold": """turn = () => (page++, show(), (next.disabled = page === 2),
            count());
        (count = () => (counter.innerHTML = `Page <b>${page + 1}</b> of <b>${3}</b>,
            <b>${2 - page}</b> more`))()""",
    "emptied while loading": """turn = () => {
        [list.innerHTML, next.disabled] = ["<li>Loading…", true];
        setTimeout(() => (page++, show(), (next.disabled = page === 2)), 200) }""",
    "replaced until empty": """turn = () =>
        ++page < 3 ? show() : (list.innerHTML = "")""",
}
NINE = [f"Boat {n}" for n in range(1, 10)]


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(lists, "GRACE", 0.05)


def texts(page, selector):
    return [element.text for element in page.css(selector)]


def paged(script):
    return f"{PAGED}<script>{script}</script>"


def serve_pages(site, last=None):
    """Three documents that link to the next. `last` is the answer for a fourth."""
    if last is not None:
        site.add("/4/", last)
    for number in (3, 2, 1):
        rows = "".join(f"<li><a href=boat>{boat}</a>" for boat in NINE[3 * number - 3 :][:3])
        link = f"<a id=next href=/{number + 1}/>Next</a>" * (number < 3 or last is not None)
        html = f"<title>Page {number}</title><h1>Boats</h1><ul>{rows}</ul>{link}"
        url = site.add(f"/{number}/", html)
    return url


@pytest.mark.parametrize("name", DRAWN)
async def test_a_virtual_list_gives_each_row_once_and_in_order(show, name):
    page = await show(f"{VIRTUAL}<script>{DRAWN[name]}</script>", actions=[Scroll()])
    assert page.text.splitlines() == ["Boats", *BOATS, "The end"]
    assert (texts(page, ".row"), page.warnings) == (BOATS, ())


async def test_an_endless_virtual_list_is_cut_at_the_limit(show):
    script = """list.className = "placed"; draw = () => {
        const first = Math.floor(pane.scrollTop / 50);
        list.style.height = `${Math.max(list.clientHeight, (first + 30) * 50)}px`;
        list.replaceChildren(...range(first, 16).map((n) => place(row(n + 30), n))) }"""
    page = await show(f"{VIRTUAL}<script>{script}</script>", actions=[Scroll(2)])
    rows = texts(page, ".row")
    assert len(rows) > 30
    assert rows == [f"Boat {n + 30}" for n in range(len(rows))]
    assert [(w.kind, "2 scrolls" in w.message) for w in page.warnings] == [("limit", True)]


@pytest.mark.parametrize("name", TURNED)
async def test_pagination_gives_each_row_once(show, name):
    page = await show(paged(TURNED[name]), actions=[Paginate("#next")])
    assert (texts(page, "li"), [link.text for link in page.links]) == (NINE, NINE)
    assert [page.text.count(part) for part in ("Boats", "Page", "The end")] == [1, 1, 1]
    assert page.warnings == ()


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        pytest.param("abc cde efg", "abcdefg", id="overlapping"),
        pytest.param("abc def efg", "abcdefg", id="the last page is filled up"),
        pytest.param("XabY XcdY XefY", "XabYcdef", id="pinned"),
        pytest.param("aab cde", "aabcde", id="twice on a page"),
        pytest.param("abc deb bfg", "abcdebfg", id="alike by chance"),
        pytest.param("abc d", "abcd", id="one row on the last page"),
    ],
)
async def test_only_rows_that_pagination_repeats_are_left_out(show, pages, expected):
    script = f"""const pages = {pages.split()};
        (turn = () => (list.innerHTML = pages[page++].replace(/./g, "<li>Row $&")))()"""
    page = await show(paged(script), actions=[Paginate("#next")])
    assert texts(page, "li") == [f"Row {letter}" for letter in expected]


async def test_a_page_that_a_slow_timer_turns_is_waited_for(show):
    turn = "turn = () => setTimeout(() => (page++, show(), (next.disabled = page === 2)), 1000)"
    assert texts(await show(paged(turn), actions=[Paginate("#next")]), "li") == NINE


async def test_panels_that_a_slow_timer_fills_are_waited_for(show):
    click = "this.textContent = 'Less'; setTimeout(() => this.nextSibling.append('Boat {}'), 700)"
    html = "".join(f'<button onclick="{click.format(n)}">More</button><p></p>' for n in (1, 2))
    assert texts(await show(html, actions=[ClickAll("button")]), "p") == NINE[:2]


async def test_a_virtual_list_that_a_slow_timer_draws_is_whole(show):
    slow = "let now = draw; draw = (...all) => setTimeout(now, list.firstChild ? 600 : 0, ...all)"
    script = f"<script>{DRAWN['made anew between spacers']}; {slow}</script>"
    assert texts(await show(VIRTUAL + script, actions=[Scroll()]), ".row") == BOATS


async def test_a_control_that_is_drawn_anew_has_one_label(show):
    html = """<div id=list></div><script>
        draw = (open) => (list.innerHTML = [1, 2].map((n) => `<section><h3 onclick=draw(${n})>${
            n === open ? "-" : "+"} Pier ${n}</h3>${n === open ? `<p>Boat ${n}` : ""}</section>`
        ).join(""));
        draw(0)</script>"""
    page = await show(html, actions=[ClickAll("h3")])
    assert texts(page, "p") == NINE[:2]
    assert [text[1:] for text in texts(page, "h3")] == [" Pier 1", " Pier 2"]


async def test_inline_rows_of_two_pages_stay_apart(show):
    turn = TURNED["replaced until disabled"]
    page = await show(
        paged(turn).replace("<li>", "").replace('join("")', 'join(" ")'),
        actions=[Paginate("#next")],
    )
    assert " ".join(NINE) in page.text


async def test_parts_of_rows_stay_and_a_link_back_is_no_row(local, site):
    for number in (3, 2, 1):
        rows = "".join(f"<h2>{boat}</h2><p>Free</p>" for boat in NINE[2 * number - 2 :][:2])
        back = f"<a href=/{number - 1}>Back</a>" * (number > 1)
        on = f"<a id=next href=/{number + 1}>Next</a>" * (number < 3)
        url = site.add(f"/{number}", f"<h1>Boats</h1>{rows}{back}{on}")
    page = await local.render(Request(url, actions=[Paginate("#next")]))
    assert page.text.splitlines() == ["Boats", *(t for b in NINE[:6] for t in (b, "Free")), "Next"]


async def test_a_long_list_that_grows_is_whole(show, monkeypatch):
    monkeypatch.setattr(lists, "_LONG_LIST", 2)
    script = "turn = () => page < 6 && (page++, list.insertAdjacentHTML('beforeend', rows()))"
    page = await show(paged(script), actions=[Paginate("#next")])
    assert texts(page, "li") == [f"Boat {n}" for n in range(1, 22)]


@pytest.mark.parametrize("last", [None, Reply("<h1>Not found</h1>", 404)])
async def test_pagination_follows_links_to_other_documents(local, site, last):
    url = serve_pages(site, last)
    page = await local.render(Request(url, actions=[Paginate("#next")]))
    assert (page.status, page.final_url, page.title) == (200, url, "Page 1")
    assert texts(page, "li") == NINE
    boats = [link.url for link in page.links if link.text != "Next"]
    assert boats == [url.replace("/1/", f"/{n}/boat") for n in (1, 2, 3) for _ in range(3)]


async def test_the_header_and_the_pager_of_a_table_come_once(local, site):
    def answer(number):
        rows = "".join(f"<tr><td>{boat}" for boat in NINE[3 * number - 3 :][:3])
        back = f"<li><a href={number - 1}>Back</a>" * (number > 1)
        on = f"<li><a id=next href={number + 1}>Next</a>" * (number < 3)
        header = f"<thead><tr><th><a href='/sorted?page={number}'>Name</a></thead>"
        return f"<table>{header}{rows}</table><ul class=pager>{back}<li>Page {number}{on}</ul>"

    first, *_ = [site.add(f"/{number}", answer(number)) for number in (1, 2, 3)]
    page = await local.render(Request(first, actions=[Paginate("#next")]))
    assert page.text.splitlines() == ["Name", *NINE, "Page 1", "Next"]


async def test_a_list_with_a_broken_page_is_incomplete(local, site):
    url = serve_pages(site, Reply("<h1>Bad gateway</h1>", 502))
    with pytest.raises(RenderError, match="Page 4 of the list gave status 502") as caught:
        await local.render(Request(url, actions=[Paginate("#next")]))
    assert caught.value.reason is Reason.INCOMPLETE


@pytest.mark.parametrize("meanwhile", ["", "list.innerHTML = '<li>Loading…';"])
async def test_a_list_whose_call_fails_is_incomplete(show, site, meanwhile):
    site.add("/rows", Reply("Bad gateway", 502))
    script = f"turn = () => {{ next.disabled = true; {meanwhile} fetch('/rows') }}"
    with pytest.raises(RenderError, match="Page 2 of the list gave status 502") as caught:
        await show(paged(script), actions=[Paginate("#next")])
    assert (caught.value.reason, caught.value.transient) == (Reason.INCOMPLETE, True)


async def test_pagination_says_that_its_limit_cut_the_list(show):
    page = await show(paged("turn = () => (page++, show())"), actions=[Paginate("#next", limit=3)])
    assert texts(page, "li") == NINE
    assert [(w.kind, "3 pages" in w.message) for w in page.warnings] == [("limit", True)]


async def test_a_list_outlasts_the_default_timeout_but_not_one_that_was_given(site, monkeypatch):
    async def slow(incoming):
        await trio.sleep(0.7)
        return Reply("")

    for module in (lists, tab):
        monkeypatch.setattr(module, "DEFAULT_TIMEOUT", 4)
    site.add("/slow", slow)
    script = """turn = () => fetch("/slow").then((reply) => reply.text())
        .then(() => (page++, show(), (next.disabled = page === 6)))"""
    request = Request(site.add("/", paged(script)), actions=[Paginate("#next")])
    async with trawl.open_renderer() as default, trawl.open_renderer(timeout=4) as given:
        whole, cut = await default.render(request), await given.render(request)
    assert (len(whole.css("li")), whole.warnings) == (21, ())
    assert len(cut.css("li")) < 21
    assert any(w.kind == "limit" and "--timeout" in w.message for w in cut.warnings)


async def test_a_page_without_the_control_is_read_as_it_is(show):
    page = await show("<p>One boat", actions=[ClickAll(".more"), Paginate("#next")])
    assert (page.text, page.warnings) == ("One boat", ())


async def test_rows_are_dropped_once_a_later_action_has_replaced_them(show):
    html = paged(TURNED["replaced until disabled"])
    html += "<a id=sold onclick='list.innerHTML = `<li>Sold`'>Sold boats</a>"
    page = await show(html, actions=[Paginate("#next"), Click("#sold")])
    assert texts(page, "li") == ["Sold"]


QUESTIONS = "".join(f"<div><button>Question {n}</button><p></p></div>" for n in (1, 2, 3))
ANSWER = "const answer = (b) => b.textContent.replace('Question', 'Answer');"
OPENED = {
    "each stays open": "onclick = ({ target: b }) => (b.nextSibling.textContent = answer(b))",
    "one is open at a time": """onclick = ({ target }) => {
        for (const p of document.querySelectorAll("p")) p.textContent = "";
        target.nextSibling.textContent = answer(target) }""",
    "the first is open already": """onclick = ({ target: b }) => {
        b.ariaExpanded = b.ariaExpanded !== "true";
        b.nextSibling.textContent = b.ariaExpanded === "true" ? answer(b) : "" };
        document.querySelector("button").click()""",
    "the first is open, and does not say so": """onclick = ({ target: b }) =>
        (b.nextSibling.textContent = b.nextSibling.textContent ? "" : answer(b));
        document.querySelector("button").click()""",
    "all is drawn anew": """onclick = ({ target }) => {
        target.nextSibling.textContent = answer(target);
        document.body.innerHTML += "" }""",
}


@pytest.mark.parametrize("name", OPENED)
async def test_click_all_keeps_every_panel(show, name):
    html = f"{QUESTIONS}<script>{ANSWER}{OPENED[name]}</script>"
    page = await show(html, actions=[ClickAll("button")])
    expected = [f"{part} {n}" for n in (1, 2, 3) for part in ("Question", "Answer")]
    assert (page.text.splitlines(), page.warnings) == (expected, ())


async def test_click_all_opens_matches_that_a_click_brings(show):
    script = """onclick = ({ target: { parentNode, textContent: name } }) =>
        parentNode.insertAdjacentHTML(
            "beforeend", name.length < 3 ? `<div><button>${name}1</button></div>` : "<p>Leaf")"""
    html = f"<div><button>A</button></div><div><button>B</button></div><script>{script}</script>"
    page = await show(html, actions=[ClickAll("button")])
    assert page.text.split() == ["A", "A1", "A11", "Leaf", "B", "B1", "B11", "Leaf"]


async def test_click_all_says_that_its_limit_cut_the_list(show):
    html = f"{QUESTIONS}<script>{ANSWER}{OPENED['each stays open']}</script>"
    page = await show(html, actions=[ClickAll("button", limit=2)])
    assert (page.text.count("Answer"), [w.kind for w in page.warnings]) == (2, ["limit"])


async def test_click_all_refuses_a_match_that_leaves_the_page(show):
    with pytest.raises(RenderError, match="leads to another page"):
        await show("<a href=/elsewhere>Away</a>", actions=[ClickAll("a")])


async def test_click_all_is_repeated_on_each_page(show):
    script = """turn = () => (page++, show(), (next.disabled = page === 2));
        list.onclick = (event) => (event.preventDefault(), event.target.after(" is in"))"""
    page = await show(paged(script), actions=[ClickAll("li a"), Paginate("#next")])
    assert texts(page, "li") == [f"{boat} is in" for boat in NINE]


@pytest.mark.parametrize(
    ("box", "row"), [("ul", "<li>{}</li>"), ("table", "<tr><td>Report</td><td>{}</td></tr>")]
)
async def test_rows_that_differ_only_in_a_query_are_all_kept(local, site, box, row):
    for number in (3, 2, 1):
        ids = range(3 * number - 3, 3 * number)
        rows = "".join(row.format(f"<a href='/get?id={n}'>Download</a>") for n in ids)
        sorts = "".join(f"<a href='/?page={number}&by={by}'>Sort</a> " for by in ("name", "age"))
        link = f"<a id=next href=/{number + 1}/>Next</a>" * (number < 3)
        url = site.add(f"/{number}/", f"<h1>Files</h1><p>{sorts}</p><{box}>{rows}</{box}>{link}")
    page = await local.render(Request(url, actions=[Paginate("#next")]))
    assert [link.url("href")[-1] for link in page.css("[href*=get]")] == list("012345678")
    assert page.text.count("Sort") == 2
