"""The options that need a browser."""

import base64
import struct

from trawl.testing._server import Reply

FORM = """<meta name=viewport content="width=device-width"><body style="margin:0;height:3000px">
<input id=name><p id=out>Empty</p><script>
onkeydown = () => out.textContent = `Hello ${document.querySelector("input").value}`
</script>"""


def file_of(data_url):
    return base64.b64decode(data_url.partition(",")[2])


def size_of(data_url):
    return struct.unpack(">II", file_of(data_url)[16:24])


async def test_actions_run_in_order(browser_service, site):
    page = await browser_service.client().scrape(
        site.add("/", FORM),
        actions=[
            {"type": "scrape"},
            {"type": "click", "selector": "#name"},
            {"type": "write", "text": "Ada"},
            {"type": "write", "text": " King"},
            {"type": "press", "key": "Enter"},
            {"type": "wait", "selector": "#out"},
            {"type": "scroll", "direction": "down"},
            {"type": "executeJavascript", "script": "const y = scrollY; return y"},
            {"type": "screenshot", "quality": 50},
            {"type": "pdf"},
        ],
    )
    assert "Hello Ada King" in page.markdown
    assert ">Empty<" in page.actions["scrapes"][0]["html"]
    assert page.actions["javascriptReturns"] == [{"type": "number", "value": 720}]
    assert file_of(page.actions["screenshots"][0]).startswith(b"\xff\xd8")
    assert file_of(page.actions["pdfs"][0]).startswith(b"%PDF")


async def test_screens_and_screenshots(browser_service, site):
    async def size(shot="screenshot", **options):
        page = await browser_service.client().scrape(site.add("/", FORM), formats=[shot], **options)
        return size_of(page.screenshot)

    assert await size(mobile=True) == (390, 844)
    assert await size() == (1280, 720)
    window = {"width": 600, "height": 400}
    assert await size({"type": "screenshot", "full_page": True, "viewport": window}) == (600, 3000)
    assert ["Mobile" in hit.headers["user-agent"] for hit in site.hits("/")] == [True, False, False]


async def test_a_crawl_waits_on_each_page(browser_service, site):
    late = "<p id=out>Early</p><script>setTimeout(() => out.textContent = 'Late', 700)</script>"
    site.add("/", f"{late}<a href=/next></a>")
    site.add("/next", Reply(late))
    job = await browser_service.client().crawl(site.base, wait_for=900, poll_interval=0.1)
    assert [each.markdown.split()[0] for each in job.data] == ["Late", "Late"]


async def test_a_page_that_it_renders_cannot_call_it(browser_service, site):
    body = f"JSON.stringify({{url: '{site.base}/target'}})"
    options = f"{{method: 'POST', mode: 'no-cors', body: {body}}}"
    call = f"fetch('{browser_service.url}/v2/crawl', {options})"
    url = site.add("/", f"<p>Page</p><script>{call}.then(() => document.body.id = 'sent')</script>")
    await browser_service.client().scrape(url, actions=[{"type": "wait", "selector": "#sent"}])
    assert await browser_service.metric('trawl_responses_total{status="403"}') == 1
    assert not site.hits("/target")
