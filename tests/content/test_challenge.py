import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._content import challenge
from trawl._content.challenge import is_challenge
from trawl._model.headers import Headers


def page(body, title="Shop", head=""):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body>"


PROSE = "<p>Sites put such pages before their content, and crawlers keep them by mistake.</p>" * 40
MENU = "".join(f'<a href="/c/{n}">Aisle {n}</a>' for n in range(40))
WIDGET = '<div class="g-recaptcha"></div><textarea name="g-recaptcha-response"></textarea>'

CHALLENGES = {
    "cloudflare": page(
        "<noscript>Enable JavaScript and cookies to continue</noscript>"
        "<script>(function(){window._cf_chl_opt = {cType: 'managed'}})()</script>",
        "Just a moment...",
    ),
    "cloudflare in german": page(
        "<h1>shop.example</h1><p>Die Verbindung wird geprüft.</p>",
        "Nur einen Moment…",
        '<script src="/cdn-cgi/challenge-platform/h/b/orchestrate/chl_page/v1?ray=1"></script>',
    ),
    "cloudflare block": page(
        '<div id="cf-error-details"><h1 data-translate="block_headline">Sorry, you have been '
        "blocked</h1></div>"
    ),
    "cloudflare ban": page("<h1>Error <span>1015</span></h1><span>Ray ID: 8a1</span>"),
    "datadome": page('<script src="https://ct.captcha-delivery.com/c.js"></script>'),
    "datadome rendered": page('<iframe src="https://geo.captcha-delivery.com/captcha/"></iframe>'),
    "human": page('<div id="px-captcha"></div><form><textarea name="problem"></textarea></form>'),
    "akamai": page('<div id="sec-if-cpt-container"></div>'),
    "akamai block": (
        "<HTML><HEAD><TITLE>Access Denied</TITLE></HEAD><BODY><H1>Access Denied</H1>\nYou don't "
        'have permission to access "http&#58;&#47;&#47;shop&#46;example" on this server.<P>\n'
        "Reference&#32;&#35;18&#46;5f</BODY></HTML>"
    ),
    "imperva": '<html><script src="/_Incapsula_Resource?SWJIYLWA=1"></script><body></body></html>',
    "imperva block": page('<iframe src="/_Incapsula_Resource?CWUDNSAI=9">Incident 1</iframe>'),
    "imperva interruption": page(
        "<h1>Pardon Our Interruption</h1><p>As you were browsing, something seemed odd.</p>"
    ),
    "aws": page('<div id="challenge-container"></div>', "", "<script>window.gokuProps={}</script>"),
    "anubis": page('<script id="anubis_challenge" type="application/json">{}</script>'),
    "amazon": page('<form action="/errors/validateCaptcha"><input name="field-keywords"></form>'),
    "google": page('<form id="captcha-form"><input type="hidden" name="continue"></form>'),
    "generic": page("<h1>Please verify you are human</h1>" + WIDGET),
    "generic with a picture": page("Prove that you’re not a robot <img><input name=captcha_text>"),
    "generic wait": page("<p>Checking your browser before accessing shop.example</p>"),
}
PASSIVE = (
    '<script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js"></script>'
    '<script src="https://js.datadome.co/tags.js"></script>'
    '<script src="/_Incapsula_Resource?SWJIYLWA=1"></script>'
    '<script src="https://a.edge.sdk.awswaf.com/a/b/challenge.js"></script>'
    "<script>window._pxAppId = 'PX1'; const words = {a: 'Verify you are human'}</script>"
    '<meta http-equiv="content-security-policy" content="frame-src geo.captcha-delivery.com/">'
)
QUOTED = html.escape("".join(CHALLENGES.values()))
CONTENT = {
    "article": page("<h1>Verify you are human</h1>" + PROSE, "Just a moment..."),
    "article that quotes vendors": page(f"<pre>{QUOTED}</pre>{PROSE}"),
    "article with a live sample": page('<div id="px-captcha"></div>' + PROSE),
    "note that quotes a vendor": page(f"<code>{html.escape(CHALLENGES['cloudflare'])}</code>"),
    "short post": page("<article>I am tired of 'verify you are human' pages.</article>"),
    "poem": page("<p>Just a moment, said the robot.</p>", "Just a moment..."),
    "login": page('<input type="password"><div id="px-captcha"></div>Verify you are human'),
    "contact": page("<textarea name=message></textarea>Confirm you are not a robot" + WIDGET),
    "newsletter": page("<input name=address>Are you human?" + WIDGET),
    "passive scripts": page("<h1>Mug</h1><p>In stock</p>", head=PASSIVE),
    "passive scripts in an empty shell": page('<div id="root"></div>', head=PASSIVE),
    "origin down": page('<div id="cf-error-details">Error code 522. Cloudflare Ray ID: 8a</div>'),
    "plain refusal": page("<h1>Access denied</h1><p>Members only.</p>"),
    "frames": '<frameset><frame src="/captcha"></frameset>',
    "empty": "",
    "not html": None,
}


@pytest.mark.parametrize("status", [200, 403, 503])
@pytest.mark.parametrize("name", CHALLENGES)
def test_challenges_are_found_under_any_status(name, status):
    assert is_challenge(status, {}, CHALLENGES[name])


@pytest.mark.parametrize("status", [200, 403, 404])
@pytest.mark.parametrize("name", CONTENT)
def test_content_raises_no_alarm(name, status):
    assert not is_challenge(status, Headers({"Server": "cloudflare"}), CONTENT[name])


@pytest.mark.parametrize(
    "header", [{"CF-Mitigated": "challenge"}, {"X-Amzn-Waf-Action": "captcha"}]
)
def test_a_header_is_enough(header):
    assert is_challenge(202, Headers(header), None)


def test_a_bare_widget_is_a_challenge_only_on_a_refusal():
    assert is_challenge(429, {}, page(WIDGET))
    assert not is_challenge(200, {}, page(WIDGET))


def test_a_refusal_may_wear_the_sites_layout():
    assert is_challenge(403, {}, page(MENU + '<div id="px-captcha"></div>'))


def test_ordinary_pages_are_not_parsed(monkeypatch):
    monkeypatch.delattr(challenge, "parser_of")
    assert not is_challenge(200, {}, page(MENU + PROSE, head=PASSIVE))
    assert not is_challenge(200, {}, page("<h1>Mug</h1>"))


@given(st.text(st.characters(exclude_characters="<")))
def test_any_text_can_stand_beside_a_marker(text):
    assert is_challenge(200, {}, f'<div id="px-captcha">{text}\ud83d')
