"""The device that a tab stands for: its identity, its window, and how much of that is drawn."""

from trawl._cdp import Attachment, CdpError, Json
from trawl._config.settings import Device, RendererSettings
from trawl._model.errors import ConfigError
from trawl._model.version import AGENT
from trawl._net.fetcher import languages

_CORNER = {"x": 0, "y": 0, "width": 8, "height": 6, "scale": 1}


async def emulate(attachment: Attachment, browser_agent: str, settings: RendererSettings) -> None:
    """Set the tab's user agent, language, touch and time zone."""
    device = settings.device or Device.DESKTOP
    identity = {"userAgent": settings.user_agent or f"{device.user_agent(browser_agent)} {AGENT}"}
    if settings.locale:
        identity["acceptLanguage"] = ",".join(languages(settings.locale))
        attachment.post("Emulation.setLocaleOverride", locale=settings.locale)
    attachment.post("Emulation.setUserAgentOverride", **identity)
    if device.is_handheld:
        attachment.post("Emulation.setTouchEmulationEnabled", enabled=True, maxTouchPoints=5)
    if settings.timezone:
        try:
            await attachment.call("Emulation.setTimezoneOverride", timezoneId=settings.timezone)
        except CdpError as error:
            if "Invalid timezone" not in str(error):
                raise
            message = f"Chromium does not know the time zone {settings.timezone}; choose another."
            raise ConfigError(message) from None


def size_window(attachment: Attachment, settings: RendererSettings, *, is_drawn: bool) -> None:
    """Unless it `is_drawn`, only a corner becomes pixels. That saves CPU, and no page can tell."""
    if settings.headed and not (settings.device or settings.viewport):
        return
    device = settings.device or Device.DESKTOP
    width, height = settings.viewport.size if settings.viewport else device.viewport
    part: Json = {} if is_drawn or settings.headed else {"viewport": _CORNER}
    attachment.post(
        "Emulation.setDeviceMetricsOverride",
        width=width,
        height=height,
        screenWidth=width,
        screenHeight=height,
        deviceScaleFactor=density(settings),
        mobile=device.is_handheld,
        **part,
    )


def density(settings: RendererSettings) -> int:
    return 2 if settings.device and settings.device.is_handheld else 1
