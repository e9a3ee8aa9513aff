"""What a renderer can do. What it cannot is refused up front, never ignored."""

import enum


class Capability(enum.StrEnum):
    SCRIPTS = "scripts"  # runs the page's JavaScript
    PLAIN = "plain"  # honours Request.plain
    LIVE = "live"  # leases a tab
    POST = "post"
    LOGIN = "login"  # sends a storage state's cookies
    CAPTURE = "capture"
    SCREENSHOT = "screenshot"
    PDF = "pdf"
    CLICK = "click"
    FILL = "fill"
    PRESS = "press"
    WAIT = "wait"
    SCROLL = "scroll"
    EVALUATE = "evaluate"
