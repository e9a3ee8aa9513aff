"""The device, language and time zone that a tab claims."""

from trawl._cdp.connection import Attachment
from trawl._cdp.errors import ProtocolError
from trawl._model.devices import Device
from trawl._model.errors import SetupError
from trawl._model.identity import AGENT
from trawl._model.settings import RendererSettings
from trawl._net.fetcher import languages


def density(settings: RendererSettings) -> int:
    return 2 if settings.device and settings.device.is_handheld else 1


async def emulate(attachment: Attachment, browser_agent: str, settings: RendererSettings) -> None:
    device = settings.device or Device.DESKTOP
    identity = {"userAgent": settings.user_agent or f"{device.user_agent(browser_agent)} {AGENT}"}
    if settings.locale:
        identity["acceptLanguage"] = ",".join(languages(settings.locale))
        attachment.post("Emulation.setLocaleOverride", locale=settings.locale)
    attachment.post("Emulation.setUserAgentOverride", **identity)
    if settings.device or settings.viewport:
        width, height = settings.viewport.size if settings.viewport else device.viewport
        attachment.post(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            screenWidth=width,
            screenHeight=height,
            deviceScaleFactor=density(settings),
            mobile=device.is_handheld,
        )
    if device.is_handheld:
        attachment.post("Emulation.setTouchEmulationEnabled", enabled=True, maxTouchPoints=5)
    if settings.timezone:
        try:
            await attachment.call("Emulation.setTimezoneOverride", timezoneId=settings.timezone)
        except ProtocolError as error:
            if "Invalid timezone" not in str(error):
                raise
            message = f"Chromium does not know the time zone {settings.timezone}; choose another."
            raise SetupError(message) from None
