"""Screenshots and PDFs of a whole page."""

import base64
import math

import attrs
import trio

from trawl._browser.page import emulation, waiting
from trawl._browser.page.events import TabEvents
from trawl._browser.page.interception import read_stream
from trawl._browser.page.read import DocumentReader
from trawl._model.errors import too_large
from trawl._model.page import Page, WarningKind, with_warning
from trawl._model.visitor import Picture

IMAGES_CAP = 10.0
MAX_WIDTH = 4096
MAX_HEIGHT = 16384  # the largest texture that Chromium draws


async def with_pictures(page: Page, events: TabEvents, reader: DocumentReader) -> Page:
    """Load all images, which an archive needs too, and take the pictures that were asked for."""
    request = events.request
    is_pictured = request.screenshot or request.pdf
    is_whole = request.pdf or (request.screenshot and _picture_for(events).is_whole_page)
    unfolds = is_whole and reader.scripts_run
    deadline = min(trio.current_time() + IMAGES_CAP, waiting.soft_deadline())
    with trio.move_on_at(deadline):
        document = reader.document
        await events.until(lambda: document.loaded or events.readable() is not document)
        if unfolds:
            await reader.run("pictures", "scrollThrough", MAX_HEIGHT)
    if unfolds:
        await reader.run("pictures", "unfold", MAX_HEIGHT)
    with trio.move_on_at(deadline) as wait:
        if reader.scripts_run:
            await reader.run("pictures", "loadImages")
    if is_pictured and wait.cancelled_caught:
        message = "The picture was taken before all images had loaded, since they took too long."
        page = with_warning(page, WarningKind.LIMIT, message)
    if request.screenshot:
        page = await with_screenshot(page, events)
    if request.pdf:
        page = attrs.evolve(page, pdf=await pdf_of(events))
    if unfolds:
        await reader.run("pictures", "fold")
    return page


def _picture_for(events: TabEvents) -> Picture:
    return events.request._visitor.picture if events.request._visitor else Picture()


async def with_screenshot(page: Page, events: TabEvents, wanted: Picture | None = None) -> Page:
    """It has one pixel to a CSS pixel."""
    wanted = wanted or _picture_for(events)
    metrics = await events.attachment.call("Page.getLayoutMetrics")
    size, window = metrics["cssContentSize"], metrics["cssVisualViewport"]
    if not wanted.is_whole_page:
        size = {"x": window["pageX"], "y": window["pageY"]}
        size |= {"width": window["clientWidth"], "height": window["clientHeight"]}
    width, height = (max(1, math.ceil(size[side])) for side in ("width", "height"))
    clip = {
        "x": size["x"],
        "y": size["y"],
        "width": min(width, MAX_WIDTH),
        "height": min(height, MAX_HEIGHT),
        "scale": 1 / emulation.density(events.settings),
    }
    jpeg = {} if wanted.quality is None else {"format": "jpeg", "quality": wanted.quality}
    reply = await events.attachment.call(
        "Page.captureScreenshot",
        clip=clip,
        captureBeyondViewport=wanted.is_whole_page,
        optimizeForSpeed=True,
        **jpeg,
    )
    picture = base64.b64decode(reply["data"])
    if len(picture) > events.settings.max_body_size:
        raise too_large(events.settings.max_body_size)
    if width > MAX_WIDTH or height > MAX_HEIGHT:
        message = (
            f"The screenshot was cut to {clip['width']} x {clip['height']} pixels, as the page is "
            "larger than the browser can draw. A PDF has no such limit."
        )
        page = with_warning(page, WarningKind.LIMIT, message)
    return attrs.evolve(page, screenshot=picture)


async def pdf_of(events: TabEvents) -> bytes:
    reply = await events.attachment.call(
        "Page.printToPDF",
        printBackground=True,
        preferCSSPageSize=True,
        transferMode="ReturnAsStream",
    )
    return await read_stream(events.attachment, reply["stream"], events.settings.max_body_size)
