"""Clicks, keys, fields, scrolling and scripts, on a real browser."""

import re

import pytest
import trio

import trawl
from trawl import Reason, RenderError, Request, SetupError
from trawl._model.page_options import Click, Evaluate, Fill, Press, Scroll, Wait
from trawl._model.renderer import OPEN_GATE
from trawl.testing._server import Reply, redirect

SAY = "onclick='document.title = event.isTrusted'"
CLICKED = {
    "plain": (f"<button {SAY}>Go</button>", "true"),
    "far below": (f"<p style='height:5000px'></p><button {SAY}>Go</button>", "true"),
    "after a hidden one": (f"<button hidden>No</button><button {SAY}>Go</button>", "true"),
    "in a shadow root": (
        f"<p><template shadowrootmode=open><button {SAY}><slot></slot></button></template>Go</p>",
        "true",
    ),
    "enabled late": (
        f"<button id=b disabled {SAY}>Go</button>"
        "<script>setTimeout(() => b.disabled = false, 800)</script>",
        "true",
    ),
    "covered": (f"<button {SAY}>Go</button><p style='position:fixed;inset:0;margin:0'>", "false"),
}
# Like React, it ignores an input event if the value was set through the element's own property.
CONTROLLED = """<script>
const native = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value");
for (const field of document.querySelectorAll("input")) {
  let known = field.value;
  Object.defineProperty(field, "value", {
    get: () => native.get.call(field), set: (text) => native.set.call(field, known = text) });
  field.oninput = () => { if (field.value !== known) field.dataset.state = known = field.value };
}
</script>"""
MORE = """<script>
let batch = 0, busy = false;
const more = async () => {
  if (busy) return;
  busy = true;
  list.insertAdjacentHTML("beforeend", await (await fetch(`/more?n=${batch++}`)).text());
  busy = false;
};
const watch = () => new IntersectionObserver(([e]) => e.isIntersecting && more()).observe(end);
const nearEnd = (box) => box.scrollTop + box.clientHeight > box.scrollHeight - 50 && more();
</script><style>li { height: 400px }</style>"""
LIST = "<ul id=list><li><li><li></ul><p id=end>Loading</p>"
LISTS = {
    "window": f"{LIST}<script>onscroll = () => nearEnd(document.scrollingElement)</script>",
    "sentinel": f"{LIST}<script>watch()</script>",
    "tall footer": f"{LIST}<p style='height:3000px'>Footer</p><script>watch()</script>",
    "box": f"<div style='height:300px;overflow:auto' onscroll='nearEnd(this)'>{LIST}</div>",
}


def serve_batches(site, count):
    async def more(incoming):
        await trio.sleep(0.1)
        return Reply("<li class=new>Item" * 3 if int(incoming.query["n"]) < count else "")

    site.add("/more", more)


async def test_a_click_reaches_its_element(show):
    titles = {
        name: (await show(html, actions=[Click("button")])).title
        for name, (html, _) in CLICKED.items()
    }
    assert titles == {name: trusted for name, (_, trusted) in CLICKED.items()}


async def test_an_optional_click_does_not_wait(show):
    assert (await show("<title>A</title>", actions=[Click("a", optional=True)])).title == "A"


@pytest.mark.parametrize("target", ["", "target=_blank"])
async def test_a_click_is_followed_past_beforeunload(show, site, target):
    site.add("/go", redirect("/next"))
    site.add("/next", "<script>setTimeout(() => document.title = 'Next', 200)</script>")
    html = f"<a href=/go {target}>Go</a><script>onbeforeunload = e => e.preventDefault()</script>"
    page = await show(html, actions=[Click("a")])
    assert (page.title, page.final_url) == ("Next", site.base + "/next")


async def test_the_gate_judges_where_a_click_leads(local, site):
    class Gate:
        fetch = OPEN_GATE.fetch

        async def check(self, url):
            raise RenderError(Reason.ROBOTS, url)

    with pytest.raises(RenderError, match="/private"):
        url = site.add("/", "<a href=/private>Go</a>")
        await local.render(Request(url, actions=[Click("a")]), Gate())
    assert not site.hits("/private")


async def test_clicks_are_not_counted_as_redirects(site):
    url = site.add("/", "<a href='/?again'>Again</a>")
    async with trawl.open_renderer(max_redirects=0) as renderer:
        await renderer.render(Request(url, actions=[Click("a")] * 3))
    assert len(site.hits("/")) == 4


async def test_a_clicked_page_cannot_steer_the_next(show):
    steer = "setTimeout(() => setInterval(() => location = `/elsewhere`, 1), 900)"
    await show(f"<button onclick='{steer}'>Go</button>", actions=[Click("button")])
    await trio.sleep(0.9)
    assert (await show("<title>Mine</title>")).title == "Mine"


async def test_fields_of_every_kind_are_filled(show):
    html = f"""<input id=a value=old><input id=b type=date><input id=c value=old>
    <textarea id=d>old</textarea><div id=e contenteditable>old</div>
    <select id=f onchange="this.title = this.value"><option>-<option value=2>Two</select>
    {CONTROLLED}"""
    texts = {"a": "n\u00e9w '\"", "b": "2024-02-29", "c": "", "d": "1\n2", "e": "rich", "f": "Two"}
    read = "[...[a, b, c].map(field => field.dataset.state), d.value, e.textContent, f.title]"
    fills = [Fill(f"#{name}", text) for name, text in texts.items()]
    page = await show(html, actions=[*fills, Evaluate(read)])
    assert page.evaluated == ([*list(texts.values())[:-1], "2"],)


async def test_keys_edit_and_submit(show, site):
    site.add("/found", "<title>Found</title>")
    keys = [Press(key) for key in ("Control+a", "Shift+b", "+", "Space", "x", "Backspace", "Enter")]
    page = await show("<form action=/found><input name=q>", actions=[Fill("input", "a"), *keys])
    assert (page.title, site.hits("/found")[0].query) == ("Found", {"q": "B+ "})


@pytest.mark.parametrize("key", ["Entr", "", "Hyper+a", "Control+", "\n", 13])
def test_an_unknown_key_is_refused_at_once(key):
    with pytest.raises(SetupError, match="Press's key"):
        Press(key)


async def test_what_cannot_be_filled_fails_without_its_text(show):
    for html in (
        "<p id=x>Text</p>",
        "<input id=x type=checkbox>",
        "<input id=x readonly>",
        "<input id=x disabled>",
        "<input id=x type=number>",
        "<select id=x><option>A</select>",
        "<input id=x onfocus='y.focus()'><input id=y>",
    ):
        with pytest.raises(RenderError, match="'#x' cannot be filled") as caught:
            await show(html, actions=[Fill("#x", "hunter2")])
        assert caught.value.reason is Reason.ACTION_FAILED
        assert "hunter2" not in str(caught.value)


async def test_a_password_that_the_page_mirrors_is_left_out_of_the_html(show):
    mirror = "oninput='this.setAttribute(`value`, this.value)'"
    html = f"""<input id=user {mirror}><input type=password value=untouched>
        <input id=filled type=password title='a value=' {mirror}>
        <input id=shown type=password onfocus='this.type = `text`' {mirror}>
        <input id=replaced type=password oninput='this.outerHTML = `<input value=${{value}}>`'>
        <p><template shadowrootmode=open><input id=inner type=password {mirror}></template></p>
        <input id=typed type=password {mirror}>"""
    fills = [Fill(f"#{name}", f'hunter2"$&<{name}') for name in ("filled", "shown", "inner")]
    fills += [Fill("#replaced", "hunter2"), Fill("#user", "dora")]
    page = await show(html, actions=[*fills, Click("#typed"), Press("7")])
    values = re.findall(' value="([^"]*)"[ >]', page.html)
    assert (values, "hunter2" in page.html) == (["dora", "untouched"], False)


async def test_a_password_that_a_script_sets_is_left_out_of_the_html(show):
    script = "document.querySelector('input').setAttribute('value', 'hunter2')"
    page = await show("<input type=password>", actions=[Evaluate(script)])
    assert "hunter2" not in page.html


async def test_reading_a_live_page_leaves_its_password_in_place(local, site):
    html = "<input id=pw type=password oninput='this.setAttribute(`value`, this.value)'>"
    async with local.lease() as tab:
        await tab.goto(site.add("/", html))
        await tab.fill("#pw", "hunter2")
        assert "hunter2" not in (await tab.snapshot()).html
        assert await tab.evaluate("[pw.value, pw.defaultValue]") == ["hunter2"] * 2


@pytest.mark.parametrize("action", [Click("#never"), Fill("#never", "hunter2"), Wait("#never")])
async def test_a_selector_that_never_comes_is_named(site, action):
    async with trawl.open_renderer(timeout=2) as renderer:
        with pytest.raises(RenderError, match="#never") as caught:
            await renderer.render(Request(site.add("/", "<p>Text"), actions=[action]))
    assert (caught.value.reason, "hunter2" in str(caught.value)) == (Reason.TIMEOUT, False)


async def test_wait_for_comes_after_the_actions(show):
    html = "<button onclick='setTimeout(() => this.id = `late`, 900)'>Go</button>"
    assert 'id="late"' in (await show(html, actions=[Click("button")], wait_for="#late")).html


async def test_errors_challenges_and_files_are_not_acted_on(show):
    for reply in (
        Reply("<p>Gone", 404),
        Reply("<p>Wait", headers={"cf-mitigated": "challenge"}),
        Reply("{}", content_type="application/json"),
    ):
        page = await show(reply, actions=[Evaluate("1"), Click("#never")])
        assert (page.status, page.evaluated) == (reply.status, ())


async def test_a_dead_end_is_not_acted_on(show):
    options = {"actions": [Click("#never")], "is_dead_end": lambda page: page.title == "Log in"}
    assert (await show("<title>Log in</title>", **options)).title == "Log in"


async def test_scripts_give_json(show):
    values = {
        "{a: [1, null]}": {"a": [1, None]},
        "await Promise.resolve(own)": 7,
        "const a = 2; a + 1;": 3,
        "() => '\\ud83d'": "\ufffd",
        "undefined": None,
    }
    strict = {"content-security-policy": "script-src 'unsafe-inline'"}
    reply = Reply("<script>own = 7</script>", headers=strict)
    assert (await show(reply, actions=map(Evaluate, values))).evaluated == tuple(values.values())


async def test_a_script_that_fails_says_why(show):
    for script, reason, words in [
        ("missing()", Reason.ACTION_FAILED, "missing is not defined"),
        ("1 +", Reason.ACTION_FAILED, "SyntaxError"),
        ("window", Reason.ACTION_FAILED, "circular"),
        ("'x'.repeat(2 ** 26)", Reason.TOO_LARGE, "--max-body-size"),
    ]:
        with pytest.raises(RenderError, match=words) as caught:
            await show("<p>Text", actions=[Evaluate(script)])
        assert caught.value.reason is reason


@pytest.mark.parametrize("name", LISTS)
async def test_scrolling_gets_the_whole_list(show, site, name):
    serve_batches(site, 12)
    page = await show(f"<!doctype html>{MORE}{LISTS[name]}", actions=[Scroll()])
    assert page.html.count('class="new"') == 36


async def test_an_endless_list_ends_at_the_limit_or_short_of_the_deadline(site):
    serve_batches(site, 10**6)
    url = site.add("/", f"<!doctype html>{MORE}{LISTS['sentinel']}")
    async with trawl.open_renderer(timeout=5) as renderer:
        capped = await renderer.render(Request(url, actions=[Scroll(2)]))
        timed = await renderer.render(Request(url, actions=[Scroll(10**6)]))
    assert 6 == capped.html.count('class="new"') < timed.html.count('class="new"')
