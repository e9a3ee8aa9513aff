"""Screenshots and PDFs."""

import base64
import math

from trawl._browser.interception import read_stream
from trawl._cdp.connection import Attachment
from trawl._model.errors import too_large

MAX_WIDTH = 4096
MAX_HEIGHT = 16384  # the largest texture that Chromium draws


async def screenshot(attachment: Attachment, density: float, limit: int) -> bytes:
    """A PNG of the whole page, with one pixel to a CSS pixel."""
    size = (await attachment.call("Page.getLayoutMetrics"))["cssContentSize"]
    clip = {
        "x": size["x"],
        "y": size["y"],
        "width": min(max(1, math.ceil(size["width"])), MAX_WIDTH),
        "height": min(max(1, math.ceil(size["height"])), MAX_HEIGHT),
        "scale": 1 / density,
    }
    reply = await attachment.call(
        "Page.captureScreenshot", clip=clip, captureBeyondViewport=True, optimizeForSpeed=True
    )
    picture = base64.b64decode(reply["data"])
    if len(picture) > limit:
        raise too_large(limit)
    return picture


async def pdf(attachment: Attachment, limit: int) -> bytes:
    reply = await attachment.call(
        "Page.printToPDF",
        printBackground=True,
        preferCSSPageSize=True,
        transferMode="ReturnAsStream",
    )
    return await read_stream(attachment, reply["stream"], limit)
