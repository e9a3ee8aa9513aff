"""XPath and :has-text() where the browser evaluates them: in waits and actions."""

import pytest

import trawl

PAGE = """<!doctype html><body onclick="document.title = event.composedPath()[0].id">
<script>// Next page</script>
<a id=other>Previous page</a> <a id=next>NEXT\n  <b style="pointer-events:none">page</b></a>
<dl><dt>Size<dd id=size>9<dt>Say "hi" (now)<dd id=quoted>hi</dl>
<ul><li><i>Rope</i><button id=rope>Buy</button><li><i>Oar</i><button id=oar>Buy</button></ul>
<p><template shadowrootmode=open><u id=first>One</u><u id=inner>Accept all</u></template></p>
<s id=attribute title=":has-text(x)">Struck</s>"""


@pytest.mark.parametrize(
    ("selector", "id"),
    [
        ('a:has-text("next  page")', "next"),
        ("dt:has-text(size) + dd", "size"),
        (r'dt:has-text("\22hi\" (now)") + dd', "quoted"),
        ("li:has(i:has-text('Oar')) button", "oar"),
        ('li:not(:has-text("Rope")) > button', "oar"),
        ('u:has-text("Accept")', "inner"),
        ('a:has-text("Nowhere"), [title=":has-text(x)"]', "attribute"),
        ("//li[i = 'Oar']/button", "oar"),
        ("(//button)[1]", "rope"),
        ("./body/a[2]", "next"),
    ],
)
async def test_a_click_hits_the_element_that_the_page_s_own_selectors_find(show, selector, id):
    page = await show(PAGE, actions=[trawl.Click(selector)])
    assert page.title == id
    find = page.xpath if selector[0] in "/(." else page.css
    assert find(selector)[0].attrs["id"] == id


@pytest.mark.parametrize("selector", ['p:has-text("9 euros")', "//p[. = '9 euros']"])
async def test_a_wait_ends_when_the_text_comes(show, selector):
    html = "<p id=p>Soon</p><script>setTimeout(() => p.textContent = 9 + ' euros', 400)</script>"
    assert (await show(html, wait="domcontentloaded", wait_for=selector)).text == "9 euros"


async def test_a_list_is_paged_by_the_text_of_its_control(show):
    html = """<ul id=list><li>Row 1</ul><button>Help</button><button id=more>Load more</button>
        <script>let n = 1; more.onclick = () => {
            list.insertAdjacentHTML("beforeend", `<li>Row ${++n}`); if (n == 3) more.remove();
        }</script>"""
    page = await show(html, actions=[trawl.Paginate('button:has-text("load more")')])
    assert [row.text for row in page.css("li")] == ["Row 1", "Row 2", "Row 3"]


async def test_plain_http_checks_for_xpath_too(site):
    url = site.add("/", "<p>Rope")
    async with trawl.open_renderer("http") as http:
        assert (await http.render(trawl.Request(url, wait_for="//p"))).text == "Rope"
        with pytest.raises(trawl.RenderError, match="Nothing matches"):
            await http.render(trawl.Request(url, wait_for="//table"))
