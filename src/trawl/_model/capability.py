"""What a renderer can do. What it cannot is refused up front, never ignored."""

import enum


class Capability(enum.StrEnum):
    SCRIPTS = "scripts"  # runs the page's JavaScript
    PLAIN = "plain"  # honours Request.plain
    STORED = "stored"  # reaches no site, so it needs no robots.txt, pace or login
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
