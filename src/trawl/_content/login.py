"""Telling a login page from content, and a link that would end a login.

A password field proves nothing: pages have login boxes in their headers, and forms that change a
password. So a login page is one that a redirect names as such, or that has little else to show.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from trawl._content import urls
from trawl._content.outline import (
    Fetched,
    PageOutline,
    Part,
    PartKind,
    ancestors,
    attribute,
    plain,
    prose_length,
    title_parts,
)

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# Characters of text beside the form: on a page that calls itself a login, and on any other.
_MOST_TEXT = 1500
_MOST_UNRELATED_TEXT = 60
_MOST_TEXT_WITHOUT_A_PASSWORD = 300
_MOST_LINKS = 10  # a page with more is parsed only for a password field, its title or a redirect
_MOST_OTHER_LINKS = 4
_MOST_FIELDS = 3  # beside the password, such as a name, a company and a captcha
_MOST_FORMS = 10

_SIGN_IN = (
    r"log[ _-]?[io]n|sign[ _-]?[io]n|anmelden|anmeldung|einloggen|connexion|se connecter|inloggen"
    r"|aanmelden|iniciar[ -]ses(?:i[oó]n|s[aã]o)|entrar|accedi|logga[ -]in|logg[ -]inn|log[ -]ind"
    r"|kirjaudu(?: sisään)?|zaloguj(?: się)?|logowanie|přihlášení|войти|вход"
    r"|ログイン|サインイン|登录|登入|로그인"
)
_SIGN_OUT = (
    r"log[ _-]?(?:me )?o(?:ut|ff)|sign[ _-]?(?:me )?out|sign off|end[ _-]?session|abmelden"
    r"|ausloggen|(?:se )?d[ée]connecter|d[ée]connexion|uitloggen|cerrar[ -]sesi[oó]n"
    r"|terminar sessão|sair|esci|logga[ -]ut|logg[ -]ut|log[ -]ud|kirjaudu[ -]ulos|wyloguj(?: się)?"
    r"|odhlásit(?: se)?|выйти|выход|ログアウト|サインアウト|退出(?:登录)?|登出|로그아웃"
)
_MENTIONS_SIGN_IN = re.compile(rf"(?<![a-z])(?:{_SIGN_IN})(?![a-z])")
_ASKS_TO_SIGN_IN = re.compile(
    rf"\W*(?:(?:please|you (?:must|need to)|\w+) )?(?:{_SIGN_IN})"
    r"(?: required| page| (?:to|with|or|again)\b.{0,50})?\W*"
    r"|(?:your )?session (?:has )?(?:expired|timed out)\W*|authentication required\W*"
    r"|password (?:protected|required)\W*"
)
_DEMANDS_A_LOGIN = re.compile(
    r"(?:please|must|need to|have to) (?:be )?(?:log|sign)(?:ged|ed)? ?in"
    r"(?: first| again)?(?:\W*$|\.| (?:to|before) (?:continu|view|see|access|read|proceed))"
    r"|session (?:has )?(?:expired|timed out)|enter your (?:credentials|user ?name|password)"
    r"|members only|restricted area"
)
_ABOUT_SIGNING_IN = re.compile(
    rf"{_SIGN_IN}|{_SIGN_OUT}|passw|user ?name|e-?mail|account|session|welcome|remember|register"
    r"|sign up|join|new here|forgot|terms|privacy|©|copyright|powered by"
    r"|trouble|help desk|^or$"
)
_OTHER_PURPOSE = re.compile(
    r"\b(?:save|update|change|set|reset|register|sign ?up|join|create|add|delete|remove|confirm"
    r"|connect|test|generate|check|subscribe|post|apply|speichern|ändern|registrieren|enregistrer"
    r"|modifier|s'inscrire|guardar|cambiar|salva|opslaan|tallenna)\b"
)
_OTHER_HEADING = re.compile(
    r"(?:change|reset|set|choose|create|add|edit|new|register|sign ?up)\b|.*(?:profile|settings)$"
)
_PASSWORD_TYPE = re.compile(r"""type\s*=\s*["']?password""")
_HIDDEN_NAME = re.compile(r"(?:^|\s)(?:hidden|d-none)\b")  # plain HTTP has no style sheets
_IDENTIFIER = re.compile(r"user|e-?mail|login|identifier")

_EXTENSION = r"(?:\.\w{1,6})?(?:;.*)?"
_PREFIX = r"(?:(?:wp|user|account|admin|member|service|do|ajax|saml|sso|special:user)[_-]?)?"
_SIGN_IN_NAME = re.compile(rf"{_PREFIX}(?:{_SIGN_IN})(?:[_-]?(?:form|page|required))?{_EXTENSION}")
_SIGN_OUT_NAME = re.compile(rf"{_PREFIX}(?:{_SIGN_OUT})(?:[_-]?(?:all|user|now))?{_EXTENSION}")
_SIGN_IN_PATH = re.compile(r"/(?:auth|authorize|authenticate|sso|sessions?/new)/?$")
_SIGN_IN_HOST = re.compile(r"(?:login|signin|sso|auth|accounts|idp?)\.")
_SIGN_OUT_TEXT = re.compile(
    rf"\W*(?:not .{{1,40}}\? |logout ?)?(?:{_SIGN_OUT})"  # an icon font spells its icon's name
    r"(?: now| ?[(\[].*| \S+@.*| (?:of|from|as|everywhere)\b.*)?\W*"
)
_SIGN_OUT_PATH = re.compile(r"/(?:(?:log|sign)[_-]?out/[\w-]*\d[\w-]*|sessions?/destroy)$")
_MENTIONS_SIGN_OUT = re.compile(_SIGN_OUT)
_ACTION_PARAMETER = re.compile(r"action|act|do|op|mode|cmd|task|page|p|r|route|view|title|a")
_SCRIPTED_REDIRECT = re.compile(
    r"""\s*(?:\w+\.)?location(?:(?:\.href)?\s*=|\.(?:replace|assign)\()\s*["'`]([^"'`]+)"""
)


def is_login_page(page: Fetched) -> bool:
    """Whether a login page came in place of the page."""
    url, final_url, html, title = page.url, page.final_url, page.html, page.title
    has_moved = final_url != url
    if _was_asked_for(url, has_moved=has_moved):
        return False
    is_at_login = has_moved and _is_login_url(final_url)
    is_titled = any(map(_ASKS_TO_SIGN_IN.fullmatch, title_parts(title)))
    if not (is_at_login or is_titled or _has_a_hint(html.lower())):
        return False
    outline = PageOutline(page.parse())
    content = outline.content
    is_named = is_titled or _opens_as_a_login(content)
    password = _password_field(outline, is_named=is_named)
    length = prose_length(content)
    if password is not None and has_moved and (is_at_login or _was_turned_away(page, password)):
        return True
    if is_at_login and (length < _MOST_UNRELATED_TEXT or (is_named and length < _MOST_TEXT)):
        return True
    # A site's template may offer to sign out on every page, its login page included.
    is_signed_in = not (is_named and password) and any(map(_signs_out, outline.parts))
    if length > _MOST_TEXT or is_signed_in:
        return False
    if password is not None:
        return _is_the_content(password, outline, is_named=is_named, is_titled=is_titled)
    if is_named:
        return length < _MOST_TEXT_WITHOUT_A_PASSWORD and any(map(_starts_a_login, content))
    return length < _MOST_UNRELATED_TEXT and _redirects_to_a_login(page.parse(), final_url)


def is_login_redirect(url: str, target: str) -> bool:
    """Judged by the URLs alone. Another site's login counts only if it is to lead back here."""
    if is_login_or_logout(url) or not _is_login_url(target):
        return False
    query = unquote(target.partition("?")[2]).lower()
    is_ours = urls.is_in_scope(urls.Follow.SITE, url, target)
    return is_ours or urls.host_of(url) in query or "samlrequest=" in query


def is_login_or_logout(url: str) -> bool:
    return _names_a_login(url) or is_sign_out_link(url)


def is_sign_out_link(url: str, text: str = "") -> bool:
    if _says_sign_out(plain(text[:200])):
        return url.split("/", 3)[3] != ""  # if it leads home, a script does the work
    lowered = unquote(url).lower()
    if _SIGN_OUT_PATH.search(lowered.partition("?")[0]):
        return True
    is_hinted = _MENTIONS_SIGN_OUT.search(lowered)
    return bool(is_hinted) and any(map(_SIGN_OUT_NAME.fullmatch, _names_in(url)))


def offers_to_sign_out(page: Fetched) -> bool:
    return bool(page.html) and any(map(_signs_out, PageOutline(page.parse()).parts))


def names_sign_out_link(glob: str, url: str) -> bool:
    """Whether a glob spells out the link, and does not only cover it, as `/account/*` does."""
    return urls.matches_glob(glob, url) and (
        bool(_MENTIONS_SIGN_OUT.search(glob.lower()))
        or "*" not in glob
        or any(name.partition(".")[0] in glob.lower() for name in _segments(url)[-1:])
    )


def _has_a_hint(lowered: str) -> bool:
    is_sparse = lowered.count("<a ") <= _MOST_LINKS
    return bool(_PASSWORD_TYPE.search(lowered)) or (
        is_sparse and any(hint in lowered for hint in ("location", "sign in", "log in", "login"))
    )


def _segments(url: str) -> list[str]:
    """Those of the path and of a hash route, without an index file."""
    parts = urlsplit(url)
    path = unquote(f"{parts.path}/{parts.fragment.partition('?')[0]}").lower()
    return [
        name for name in path.split("/") if name and not name.startswith(("index.", "default."))
    ]


def _names_in(url: str) -> list[str]:
    """What may say what a URL does: its last segment, and a query such as `?action=login`."""
    names = _segments(url)[-1:]
    for key, value in parse_qsl(urlsplit(url).query.lower(), keep_blank_values=True):
        if value in ("", "1", "true", "yes"):
            names.append(key)
        elif _ACTION_PARAMETER.fullmatch(key):
            names.append(re.split("[/.]", value)[-1])
    return names


def _names_a_login(url: str) -> bool:
    path = "/" + "/".join(_segments(url))
    return any(map(_SIGN_IN_NAME.fullmatch, _names_in(url))) or bool(_SIGN_IN_PATH.search(path))


def _is_login_url(url: str) -> bool:
    return _names_a_login(url) or any(map(_SIGN_IN_NAME.fullmatch, _segments(url)))


def _was_asked_for(url: str, *, has_moved: bool) -> bool:
    if has_moved:  # `/audit/login/12` may lead to the real login
        return is_login_or_logout(url)
    is_on_its_host = bool(_SIGN_IN_HOST.match(urls.host_of(url))) and not _segments(url)
    return is_on_its_host or _is_login_url(url) or is_sign_out_link(url)


def _was_turned_away(page: Fetched, password: Part) -> bool:
    """Whether it moved to a form that leads back, as `?next=/orders` does, or is the home page."""
    path = unquote(urlsplit(page.url).path)
    if len(path) > 1 and path in unquote(page.final_url.partition("?")[2]):
        return True
    return not password.in_margin and bool(_segments(page.url)) and not _segments(page.final_url)


def _opens_as_a_login(content: list[Part]) -> bool:
    """By its first heading, or by what follows a site's name or the title of the closed page."""
    prose = [part for part in content if part.is_prose]
    headings = [part for part in prose if part.kind is PartKind.HEADING]
    second = headings[1:2] if prose[:2] == headings[:2] else []
    text = next((part.text for part in prose if part.kind is PartKind.TEXT), "")
    return bool(_DEMANDS_A_LOGIN.search(text[:200])) or any(
        _ASKS_TO_SIGN_IN.fullmatch(heading.text) for heading in headings[:1] + second
    )


def _says_sign_out(text: str) -> bool:
    return bool(_SIGN_OUT_TEXT.fullmatch(text))


def _signs_out(part: Part) -> bool:
    return part.kind in (PartKind.LINK, PartKind.BUTTON) and _says_sign_out(part.text[:200])


def _is_password(part: Part) -> bool:
    return part.kind is PartKind.FIELD and attribute(part.node, "type") == "password"


def _form_of(field: Part) -> LexborNode | None:
    return next((node for node in ancestors(field.node) if node.tag == "form"), None)


def _password_field(outline: PageOutline, *, is_named: bool) -> Part | None:
    """That of a login form, and one in the content if there is a choice."""
    fields = sorted(filter(_is_password, outline.parts), key=lambda part: part.in_margin)
    logins = (each for each in fields[:_MOST_FORMS] if _is_for_a_login(each, outline, is_named))
    return next(logins, None)


def _is_for_a_login(password: Part, outline: PageOutline, is_named: bool) -> bool:
    element = _form_of(password)
    if element is not None and _HIDDEN_NAME.search(attribute(element, "id", "class")):
        return False
    span = range(len(outline.parts)) if element is None else outline.span_of(element)
    form = [outline.parts[n] for n in span if outline.parts[n].in_margin == password.in_margin]
    others = [
        part
        for part in form
        if part.kind is PartKind.FIELD
        and part is not password
        and attribute(part.node, "type") not in ("checkbox", "radio", "search")
    ]
    if len(others) > _MOST_FIELDS or any(map(_is_password, others)):
        return False
    buttons = [part.text for part in form if part.kind is PartKind.BUTTON]
    if any(map(_MENTIONS_SIGN_IN.search, buttons)):
        return True
    is_new = "new" in attribute(password.node, "autocomplete", "name")
    if is_new or any(map(_OTHER_PURPOSE.search, buttons)):
        return False
    names = attribute(element, "id", "class", "action") if element else ""
    if is_named or _MENTIONS_SIGN_IN.search(names):
        return True
    words = [part for part in outline.content if part.is_prose or part.kind is PartKind.LABEL]
    if not others:  # a lone field has many uses
        return all(part.text.strip(": ") == "password" for part in words)
    return not any(p.kind is PartKind.HEADING and _OTHER_HEADING.match(p.text) for p in words[:1])


def _is_the_content(
    password: Part, outline: PageOutline, *, is_named: bool, is_titled: bool
) -> bool:
    """Whether a short page is there for its login form, which could also be a box beside it."""
    content = outline.content
    if password.in_margin:
        shown = [part for part in content if part.kind is not PartKind.MEDIA or not is_titled]
        return all(_ABOUT_SIGNING_IN.search(part.text) for part in shown)
    place = next(n for n, part in enumerate(outline.parts) if part is password)
    element = _form_of(password)
    form = range(place, place + 1) if element is None else outline.span_of(element)
    before, after = (
        [part for part in parts if not (part.in_margin or _ABOUT_SIGNING_IN.search(part.text))]
        for parts in (outline.parts[: form.start], outline.parts[form.stop :])
    )
    if is_named:
        return is_titled or not any(part.node.tag == "h1" for part in after)
    return (
        prose_length(before) < _MOST_UNRELATED_TEXT
        and len({part.kind for part in before if part.is_prose}) < 2  # no heading with its own text
        and not any(part.is_prose for part in after)
        and sum(part.kind is PartKind.LINK for part in before + after) <= _MOST_OTHER_LINKS
    )


def _starts_a_login(part: Part) -> bool:
    """Some logins ask for the name first, or only hand over to another site."""
    if part.kind is PartKind.FIELD:
        return bool(_IDENTIFIER.search(attribute(part.node, "type", "name", "autocomplete")))
    return part.kind in (PartKind.BUTTON, PartKind.LINK) and bool(
        _MENTIONS_SIGN_IN.search(part.text) or part.text.startswith("continue with ")
    )


def _redirects_to_a_login(root: LexborNode, base: str) -> bool:
    """For a backend that runs no scripts: one that starts by leaving can do nothing else."""
    for script in root.css("script:not([src])"):
        if found := _SCRIPTED_REDIRECT.match(script.text()):
            target = urls.resolve(found[1], base) or ""
            return target.startswith("http") and _is_login_url(target)
    return False
