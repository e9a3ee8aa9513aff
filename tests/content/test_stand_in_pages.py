"""Login pages, consent forms and "not found" pages, and the real pages that resemble them."""

import io
import itertools
import json

import pytest
import zstandard

from trawl import Page
from trawl._content.consent import is_consent_link
from trawl._content.login import is_sign_out_link, names_sign_out_link
from trawl._engine.verdicts import judge_content

SITE = "https://a.test"
FIELDS = "<label>Name <input name=user></label><input type=password name=pw>"
FORM = f"<form method=post>{FIELDS}<button>Log in</button></form>"
ARTICLE = "<h1>Rope</h1>" + "<p>Hemp rope is laid from three strands, and swells when wet.</p>" * 40
NOTE = "<h1>Rope</h1><p>24 euros</p>"
FRAME = "<header><a href=/>Shop</a></header><main>{}</main><footer>Harbour Street 1</footer>"
ASKS = "<p>We and our partners use cookies to show you ads.</p><button>Accept all</button>"
BANNER = f"<div id=cookie-banner>{ASKS}<button>Reject</button></div>"


def judged(html, url="/orders/7", final=None, status=200, *, has_login=True):
    page = Page(
        url=SITE + url,
        final_url=final if "//" in (final or "")[:8] else SITE + (final or url),
        status=status,
        headers={"content-type": "text/html; charset=utf-8"},
        body=html.encode(errors="replace"),
        _had_credentials=has_login,
    )
    verdict = judge_content(page)
    return verdict.reason or next((warning.kind for warning in verdict.page.warnings), "ok")


LOGINS = {
    "in place": (FORM,),
    "in the site's frame": (FRAME.format(f"<h1>Order 7</h1><p>Please log in.</p>{FORM}"),),
    "under the site's name": (f"<h1>Acme</h1>{FORM}<a href=/r>Lost it?</a><p>© Acme</p>",),
    "with a sales pitch": (f"<title>Sign in | Acme</title><p>{'Buy rope. ' * 50}</p>{FORM}",),
    "with no form element": (f"<div><h2>Welcome</h2>{FIELDS}<button>Go</button></div>",),
    "in an unknown language": (f"<h1>Mewngofnodi</h1><form>{FIELDS}<button>Mynd</button></form>",),
    "a password alone": ("<h1>Password protected</h1><input type=password><button>Go</button>",),
    "a bare password": ("<form>Password: <input type=password></form>",),
    "with an instruction": (f"<h1>Staff</h1><p>Please enter your credentials.</p>{FORM}",),
    "under the page's title": (f"<h1>Orders</h1><p>This page is for members only.</p>{FORM}",),
    "with an address": (f"<h1>Acme</h1><h2>Log in</h2>{FORM}<p>Harbour Street 1</p>",),
    "with a help line": (f"<h1>Acme</h1>{FORM}<p>Trouble? Call 555-0100.</p>",),
    "in a fixed template": (f"<nav><a href=/bye>Sign out</a></nav><h1>Log in</h1>{FORM}",),
    "a notice": ("<p>Your session has expired. Please <a href=/in>log in</a> again.</p>",),
    "a refusal": ("<h1>Denied</h1><p>You must be logged in to see this.</p><a href=/in>Login</a>",),
    "sent to the front door": (ARTICLE + FORM, "/orders/7", "/"),
    "in a dialog": (f"<div id=app></div><div role=dialog><h2>Log in</h2>{FORM}</div>",),
    "beside a sign-up": (f"{FORM}<form>{FIELDS}<button>Register</button></form>",),
    "under a banner": (f"<title>Log in</title>{FORM}{BANNER}",),
    "the name first": ("<h1>Sign in</h1><input type=email><button>Next</button>",),
    "handed over": ("<title>Session expired</title><a href=/sso>Sign in with SSO</a>",),
    "by a script": ("<script>location.replace('/login?next=7')</script>",),
    "redirected": (ARTICLE + FORM, "/orders/7", "/users/sign_in"),
    "redirected home": (ARTICLE + FORM, "/orders/7", "/?next=%2Forders%2F7"),
    "redirected to a shell": ("<div id=app></div>", "/orders/7", "https://id.test/authorize?x=1"),
    "to a hash route": (FORM, "/#/orders", "/#/login"),
    "from a URL on logins": (FORM, "/audit/login/12", "/login"),
    "from a URL on auth": (FORM, "/admin/auth/user/", "/admin/login/?next=/admin/auth/user/"),
    "refused": (FORM, "/orders/7", None, 403),
    "unauthorised": ("No", "/orders/7", None, 401),
}


@pytest.mark.parametrize("name", LOGINS)
def test_a_login_page_is_not_the_page(name):
    assert judged(*LOGINS[name]) == "logged_out"
    assert judged(*LOGINS[name], has_login=False) != "logged_out"


@pytest.mark.parametrize(
    "url",
    [
        *("/login", "/accounts/login/?next=/a", "/wp-login.php", "/index.php?action=login"),
        *("/#/signin", "/login/index.php", "/session/new", "/wiki/Special:UserLogin", "/logout"),
    ],
)
def test_a_login_page_may_be_asked_for(url):
    assert judged(FORM, url) == judged(FORM, url, "https://id.test/login", 401) == "ok"


CONSENTS = {
    "a form": (f"<form action=/c>{ASKS}</form>",),
    "flat": (f"<h1>Before you continue</h1>{ASKS}",),
    "a banner over nothing": (f"<div id=app></div>{BANNER}",),
    "in the site's frame": (FRAME.format(BANNER),),
    "titled": (f"<title>Cookie consent</title><h1>The Daily</h1><p>Choose one.</p>{ASKS}",),
    "German": ("<dialog open><p>Wir verwenden Cookies.</p><button>Alle akzeptieren</button>",),
    "a slogan": ("<p>We value your privacy</p><button>I agree</button>",),
    "links": ("<p>We use cookies.</p><a href=/yes>I agree</a> <a href=/no>No</a>",),
    "under the site's name": (f"<h1>The Daily</h1>{ASKS}<p>You can change your mind.</p>",),
    "under a menu": (f"<nav><a href=/1>News</a></nav><form>{ASKS}</form><footer>2026</footer>",),
    "named a wall": (f"<nav><a href=/1>News</a></nav><div class=consent-wall>{ASKS}</div>",),
    "with a logo": (f"<img src=logo.png>{BANNER}",),
    "redirected": (f"<h1>The Daily</h1><p>We love you.</p>{ASKS}", "/a", "/consent?to=/a"),
    "to its own host": (f"<img src=a><p>Hello</p>{ASKS}", "/a", "https://consent.a.test/m"),
}


@pytest.mark.parametrize("name", CONSENTS)
def test_a_consent_form_is_not_the_page(name):
    assert judged(*CONSENTS[name], has_login=False) == "consent"


MISSING = {
    "redirected": ("<p>Try our rope.</p>", "/gone", "/404"),
    "redirected to words": ("", "/gone", "/en/page-not-found.html?from=gone"),
    "redirected to a code": ("<p>Try our rope.</p>", "/gone", "/error.php?code=404"),
    "titled": ("<title>Page not found | Shop</title><p>Try our rope.</p>",),
    "a heading": (FRAME.format("<h1>Oops! We couldn’t find that page</h1>") + " " * 9000,),
    "a number": ("<h1>404</h1><p>Try our rope.</p>",),
    "a line": ("<p>Sorry, this product does not exist. Try our rope.</p>",),
    "German": ("<title>404 – Seite nicht gefunden</title>",),
}


@pytest.mark.parametrize("name", MISSING)
def test_a_soft_404_has_a_warning(name):
    assert judged(*MISSING[name]) == "soft_404"


NEW = "<input type=password name=a><input type=password name=b>"
GOOD = {
    "a box in the header": (f"<header>{FORM}</header>{NOTE}",),
    "a box under a note": (NOTE + FORM,),
    "a box on top": (f"<div>{FORM}</div>{NOTE}",),
    "a box in a sidebar": (f"{NOTE}<div class=sidebar><h3>Log in</h3>{FORM}</div>",),
    "a box over links": (f"<nav>{FORM}</nav><a href=/1>Rope</a>",),
    "a box after a move": (f"<header>{FORM}</header>{NOTE}", "/old", "/new"),
    "a box under an article": (ARTICLE + FORM,),
    "a hidden form": (f"<form id=hidden-login-form>{FIELDS}</form><div id=app></div>",),
    "changing a password": (f"<h1>Password</h1><form>{FIELDS}{NEW}<button>OK</button></form>",),
    "made to change it": (f"<form>{NEW}</form>", "/orders/7", "/password?next=/orders/7"),
    "one new password": ("<form>New password <input type=password><button>Go</button></form>",),
    "a profile": (f"<h1>Your profile</h1><form>{FIELDS}<button>Submit</button></form>",),
    "registering": (f"<h1>Register</h1><form>{FIELDS}<button>Submit</button></form>",),
    "a box for comments": (f"{NOTE}<h2>Log in</h2><p>Please log in.</p>{FORM}",),
    "a box after a move home": (f"<header>{FORM}</header>{NOTE}", "/old", "/"),
    "a hint on top": (f"<p>Please log in to comment.</p><a href=/in>Log in</a>{NOTE}",),
    "a title under a banner": (f"<h1>Page 1</h1><div style='position: fixed'>{ASKS}</div>",),
    "a parcel": ("<h1>Order</h1><p>Your tracking number is 12.</p><a href=/n>Continue</a>",),
    "biscuits": ("<h1>Offer</h1><p>Twelve cookies for 4 euros.</p><button>Got it</button>",),
    "an invitation": ("<p>Ada invites you. See our privacy policy.</p><button>Accept</button>",),
    "a manual": ("<p>Servers use cookies.</p><a href=/a>Accept-Encoding</a>",),
    "mail settings": (f"<h1>Mail</h1><form>{FIELDS}<button>Save</button></form>",),
    "signing up": (f"<form>{FIELDS}<button>Create account</button></form>",),
    "logged in, with a sample": (f"<nav><a href=/bye>Sign out</a></nav>{FORM}",),
    "a guide that moved": (f"<title>Login</title>{ARTICLE}", "/guide", "/docs/login"),
    "a guarded redirect": ("<script>if (!token) location = '/login'</script>",),
    "an article under a banner": (BANNER + ARTICLE,),
    "a note under a banner": (NOTE + BANNER,),
    "a note under a plain banner": (NOTE + ASKS,),
    "a note after a headline": (f"<div><h2>We value your privacy</h2>{ASKS}</div>{NOTE}",),
    "a note in one form": (f"<form>{NOTE}{ASKS}</form>",),
    "a search under a banner": (f"<input name=q><dialog open><h2>Your privacy</h2>{ASKS}",),
    "a recipe": (f"<h1>Cookies</h1><p>Bake the cookies.</p>{BANNER}",),
    "a note on privacy": (f"<h1>Privacy law</h1><p>Cookies need consent.</p>{BANNER}",),
    "a picture under a banner": (f"<img src=rope.jpg>{BANNER}",),
    "a menu under a banner": (f"<nav><a href=/1>Rope</a></nav>{BANNER}",),
    "the cookie settings": (BANNER, "/cookie-settings"),
    "an article on errors": (f"<title>404 Not Found - HTTP</title>{ARTICLE}",),
    "room 404": ("<title>404</title><h1>404</h1><p>Two beds</p>", "/room/404"),
    "page 404": ("<p>Rope</p>", "/?page=404", "/page/404"),
    "a question": ("<title>Why is my page not found?</title><p>Ask us.</p>",),
    "an empty search": ("<h1>Search</h1><p>Rope</p><h2>Nothing found</h2>",),
    "a true 404": ("<title>Not found</title>", "/gone", None, 404),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_page_that_resembles_one_is_good(name):
    assert judged(*GOOD[name]) == "ok"


@pytest.mark.slow
def test_no_real_page_is_taken_for_one(suites):
    with zstandard.open(suites / "main-content.jsonl.zst") as file:
        lines = itertools.islice(io.TextIOWrapper(file, encoding="utf-8"), 0, None, 3)
        assert {judged(json.loads(line)["html"]) for line in lines} == {"ok"}


@pytest.mark.parametrize(
    ("path", "text", "signs_out"),
    [
        ("/bye", "Sign out", True),
        ("/bye", "Log out (ada)", True),
        ("/bye", "Logout [ada]", True),
        ("/bye", "Log out ada@a.test", True),
        ("/bye", "logout Sign out", True),
        ("/logout/3f9a", "", True),
        ("/session/destroy", "", True),
        ("/docs/logout/examples", "Logout API", False),
        ("/x", "Kirjaudu ulos", True),
        ("/users/sign_out", "", True),
        ("/account/LogOff.aspx?t=1", "Leave", True),
        ("/wp-login.php?action=logout&_wpnonce=1", "", True),
        ("/?logout=1", "", True),
        ("/index.php?route=account/logout", "", True),
        ("/help/how-to-log-out", "How to log out", False),
        ("/blog/outdoors", "Blog outline", False),
        ("/search?q=logout", "logout tips", False),
        ("/", "Log out", False),
    ],
)
def test_sign_out_links(path, text, signs_out):
    assert is_sign_out_link(SITE + path, text) is signs_out


def test_a_glob_names_a_link_by_more_than_a_star():
    globs = ("*", "/account/*", "*.php", "*bye*", "/account/bye.php", "*/bye.php")
    named = [glob for glob in globs if names_sign_out_link(glob, f"{SITE}/account/bye.php")]
    assert named == ["*bye*", "/account/bye.php", "*/bye.php"]


def test_consent_links():
    assert is_consent_link(f"{SITE}/cookies?all=1", "Accept all cookies")
    assert not is_consent_link(f"{SITE}/cookies", "Acceptable cookies")
    assert not is_consent_link(f"{SITE}/http/accept", "Accept")
