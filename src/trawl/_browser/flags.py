"""Chromium's command line."""

import shutil
from pathlib import Path

_ALWAYS = (
    "--headless",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    "--window-size=1280,720",
    "--password-store=basic",
    "--use-mock-keychain",
    # No traffic but the pages' own.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-quic",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    # WebRTC's UDP would go past the relay. The shell reads one of these, full Chromium the other.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    # Every tab runs as if it were in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    # A popup would outlive its page, and could steer the tab through `opener`.
    "--block-new-web-contents",
)
_FEATURES_OFF = (
    # A kept tab keeps its frame and its renderer, and nothing of the page before.
    "RenderDocument",
    "BackForwardCache",
    # Full Chromium opens these for every context.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # The URL that was asked for is the one that is fetched.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
)
ENOUGH_SHARED_MEMORY = 2**30


def flags(profile: Path, *, images: bool, pipe: bool, sandbox: bool) -> list[str]:
    small_shm = (
        Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free < ENOUGH_SHARED_MEMORY
    )
    optional = {
        "--disable-dev-shm-usage": small_shm,
        "--no-sandbox": not sandbox,
    }
    return [
        *_ALWAYS,
        *(flag for flag, wanted in optional.items() if wanted),
        # Left alone, Chromium reads undeclared UTF-8 as windows-1252.
        f"--blink-settings=defaultTextEncodingName=UTF-8,imagesEnabled={str(images).lower()}",
        f"--disable-features={','.join(_FEATURES_OFF)}",
        f"--user-data-dir={profile}",
        "--remote-debugging-pipe" if pipe else "--remote-debugging-port=0",
    ]
