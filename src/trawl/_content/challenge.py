"""Telling a bot challenge or block page from content.

A word in the source proves nothing: articles quote vendors' markup, and ordinary pages carry
their passive scripts. So a challenge is a page with next to nothing to read that also has one
of a vendor's own elements, or asks the visitor to prove something.
"""

import re
from collections.abc import Mapping

from trawl._content.limits import exceeded_limit
from trawl._content.text import has_more_than
from trawl._content.tree import parser_of

_MAX_SIZE = 512 * 1024
_MAX_LINKS = 20  # unless the status is a refusal, which a site may dress in its own layout
_MAX_VENDOR_TEXT = 2000
_MAX_GENERIC_TEXT = 500

_HEADERS = {
    "cf-mitigated": ("challenge",),
    "x-amzn-waf-action": ("challenge", "captcha"),
    "x-vercel-mitigated": ("challenge",),
}
_VENDOR_ELEMENTS = ",".join(
    (
        # Cloudflare
        'script[src*="/challenge-platform/"][src*="/orchestrate/"]',
        "#cf-challenge-running, .cf-browser-verification",
        '#cf-error-details [data-translate="block_headline"]',
        # DataDome
        'script[src*="captcha-delivery.com/"], iframe[src*="captcha-delivery.com/"]',
        # HUMAN, once PerimeterX
        '#px-captcha, meta[content="px-captcha"]',
        # Akamai
        "#sec-if-cpt-container, #sec-cpt-if",
        # Imperva. Its script is on ordinary pages too, but there it is not alone.
        'iframe[src*="_Incapsula_Resource"]',
        'html:not(:has(title)):not(:has(body :not(script))) script[src*="_Incapsula_Resource"]',
        # Anubis, Amazon, Google
        "script#anubis_challenge",
        'form[action*="/errors/validateCaptcha"]',
        'form#captcha-form input[name="continue"]',
    )
)
_VENDOR_SCRIPT = re.compile(r"window\.(?:_cf_chl_opt|gokuProps)\s*=")  # Cloudflare, AWS WAF
_VENDOR_TEXT = re.compile(
    r"^access denied you don't have permission to access .* reference #\d"  # Akamai
    r"|^pardon our interruption as you were browsing"  # Imperva
    r"|error (?:code:? )?10(?:0[5-9]|1[025]|20)\b.* ray id"  # Cloudflare's bans
)
_DEMAND = re.compile(
    r"(?:verify(?:ing)?|confirm|prove|make sure|making sure) (?:that )?you(?: are|'re) "
    r"(?:a human|human|not a (?:ro)?bot)"
    r"|are you (?:a human|human|a robot)\?"
    r"|checking (?:your browser before|if the site connection is secure)"
    r"|(?:complete|solve) the (?:captcha|security check) (?:below )?to (?:continue|access)"
    r"|unusual traffic from your computer network"
)
_WIDGET = ".g-recaptcha, .h-captcha, .cf-turnstile"
# With one of these, a captcha guards a form or is written about: it does not guard the page.
_OWN_PURPOSE = (
    'article, pre, textarea:not([name*="captcha" i]), input:is([type="password"], [type="email"]),'
    'input:is([type="text"], [type="tel"], :not([type])):not([name*="captcha" i], [name="q"])'
)
# Whatever is matched above contains one of these, so that few pages need parsing.
_HINTS = (
    *("captcha", "challenge", "human", "bot", "cf-", "_cf_chl", "-cpt-", "incapsula", "gokuprops"),
    *("access denied", "interruption", "ray id", "checking", "security check", "unusual traffic"),
)


def is_challenge(status: int, headers: Mapping[str, str], html: str | None) -> bool:
    """Whether a response stands in for the page. `headers` must answer to lower-case names."""
    if any(headers.get(name, "").lower() in values for name, values in _HEADERS.items()):
        return True
    if not html or len(html) > _MAX_SIZE:
        return False
    refused = status in (401, 403, 405, 429, 503)
    if not refused and has_more_than(_MAX_LINKS, "<a ", html):
        return False
    lowered = html.lower()
    return any(hint in lowered for hint in _HINTS) and _is_interstitial(html, refused=refused)


def _is_interstitial(html: str, *, refused: bool) -> bool:
    if exceeded_limit(html):
        return False
    tree = parser_of(html)
    if tree.body is None or tree.css_first('input[type="password"]'):
        return False
    from_vendor = tree.css_first(_VENDOR_ELEMENTS) is not None or any(
        _VENDOR_SCRIPT.search(script.text()) for script in tree.css("script")
    )
    tree.strip_tags(["script", "style", "noscript", "template"])
    text = " ".join(tree.body.text(separator=" ").lower().replace("\u2019", "'").split())
    if len(text) > _MAX_VENDOR_TEXT:
        return False
    if from_vendor:
        return True
    if tree.css_first(_OWN_PURPOSE):
        return False
    if _VENDOR_TEXT.search(text):
        return True
    return len(text) <= _MAX_GENERIC_TEXT and bool(
        _DEMAND.search(text) or (refused and tree.css_first(_WIDGET))
    )
