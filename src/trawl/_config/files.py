"""The files that settings name: reading them, and parsing login state.

Login state is Playwright's storage state, a JSON list of cookies or a cookies.txt. A ValueError
finishes the sentence "--flag must be ...". It says where the fault is, and quotes no content.
"""

import json
import math
import re
from pathlib import Path
from string import whitespace

import msgspec
import webencodings

from trawl._content import urls
from trawl._model import parsing
from trawl._model.credentials import Cookie, StorageState

_MAX_SIZE = 64 * 2**20
_EXPECTED = "Playwright's storage state, a JSON list of cookies or a Netscape cookies.txt"
_HTTP_ONLY = "#HttpOnly_"
_UNSENDABLE = re.compile("[\x00-\x1f\x7f;\ud800-\udc7f\udd00-\udfff]")  # the rest escape bytes
_DOMAIN = re.compile(r"\.?[\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:.]+\]")
_SAME_SITE = {
    "strict": "Strict",
    "lax": "Lax",
    "none": "None",
    "no_restriction": "None",
    "unspecified": None,
    "": None,
}


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_SIZE + 1)
    except OSError as error:
        raise ValueError(f"a file that can be read ({error.strerror})") from None
    if len(data) > _MAX_SIZE:
        raise ValueError(f"a file of at most {_MAX_SIZE >> 20} MB")
    try:
        text = webencodings.decode(data, "utf-8", errors)[0]
    except UnicodeDecodeError:
        raise ValueError("a text file in UTF-8 or UTF-16") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _Cookie(msgspec.Struct, rename="camel"):
    name: str
    value: str | None
    domain: str
    path: str | None = None
    expires: float | None = None
    secure: bool | None = None
    http_only: bool | None = None
    same_site: str | None = None
    # Browser extensions write these three, and Selenium the last.
    host_only: bool | None = None
    session: bool | None = None
    expiration_date: float | None = None
    expiry: float | None = None


class _Item(msgspec.Struct):
    name: str
    value: str


class _Origin(msgspec.Struct, rename="camel"):
    origin: str
    local_storage: list[_Item] = []


class _State(msgspec.Struct):
    cookies: list[_Cookie]
    origins: list[_Origin] = []


def storage_state_in(value: object) -> StorageState:
    if isinstance(value, StorageState):
        return value
    # curl and wget save a cookie in the bytes that the site sent.
    return parse_login(read_text(parsing.path(value), "surrogateescape"))


def parse_login(text: str) -> StorageState:
    return _json(text) if text.lstrip().startswith(("{", "[")) else _netscape(text)


def _fault(what: str) -> ValueError:
    return ValueError(f"{_EXPECTED}, but {what}")


def _json(text: str) -> StorageState:
    try:
        parsed = json.loads(text)
        if parsed == []:
            raise _fault("it holds no cookie")
        if isinstance(parsed, list):
            state = _State(msgspec.convert(parsed, list[_Cookie], strict=False))
        else:
            state = msgspec.convert(parsed, _State, strict=False)
    except json.JSONDecodeError as error:
        raise _fault(f"its JSON breaks at line {error.lineno}, column {error.colno}") from None
    except msgspec.ValidationError as error:
        _, found, place = str(error).rpartition(" - at ")
        what = (
            f"{place} is incomplete or of the wrong type" if found else 'it has no "cookies" list'
        )
        raise _fault(what) from None
    except RecursionError:
        raise _fault("its JSON is nested too deeply") from None
    cookies = [_checked(cookie, f"cookie {n}") for n, cookie in enumerate(state.cookies, 1)]
    local_storage: dict[str, dict[str, str]] = {}
    for number, entry in enumerate(state.origins, 1):
        try:
            origin = urls.origin_of(urls.normalize(entry.origin))
        except urls.InvalidURL:
            raise _fault(f"origin {number} is no http or https URL") from None
        local_storage.setdefault(origin, {}).update((i.name, i.value) for i in entry.local_storage)
    return StorageState(tuple(cookies), local_storage)


def _netscape(text: str) -> StorageState:
    cookies = []
    for number, line in enumerate((line.strip(whitespace) for line in text.split("\n")), 1):
        entry = line.removeprefix(_HTTP_ONLY)
        if entry and not entry.startswith("#"):
            cookies.append(_from_line(entry, f"line {number}", http_only=entry != line))
    if not cookies:
        raise _fault("it holds no cookie")
    return StorageState(tuple(cookies))


def _from_line(line: str, place: str, *, http_only: bool) -> Cookie:
    # An editor or a web page may have turned the tabs into spaces.
    fields = [field.strip(whitespace) for field in line.split("\t" if "\t" in line else None, 6)]
    if len(fields) < 6:
        raise _fault(f"{place} does not have seven fields with tabs between them")
    domain, subdomains, path, secure, expires, name, value = [*fields, ""][:7]
    if not {subdomains.upper(), secure.upper()} <= {"TRUE", "FALSE"}:
        raise _fault(f"{place} lacks TRUE or FALSE in its second or fourth field")
    if not re.fullmatch(r"(-?[0-9]{1,20}(\.[0-9]+)?)?", expires):
        raise _fault(f"{place} lacks a time in seconds in its fifth field")
    if subdomains.upper() == "TRUE":
        domain = "." + domain.removeprefix(".")
    cookie = _Cookie(name, value, domain, path, float(expires or 0), secure.upper() == "TRUE")
    cookie.http_only = http_only
    return _checked(cookie, place)


def _checked(cookie: _Cookie, place: str) -> Cookie:
    # curl and wget write a port, though cookies know none.
    domain = re.sub(r":[0-9]+$", "", cookie.domain.lower())
    if not _DOMAIN.fullmatch(domain):
        raise _fault(f"{place} has no host name as its domain")
    if cookie.host_only is not None:
        domain = ("" if cookie.host_only else ".") + domain.removeprefix(".")
    value, path = cookie.value or "", cookie.path or "/"
    if _UNSENDABLE.search(cookie.name + value + path) or "=" in cookie.name:
        raise _fault(f"{place} holds a character that no cookie can, such as a semicolon")
    same_site = (cookie.same_site or "").lower()
    if same_site not in _SAME_SITE:
        raise _fault(f"{place} has a sameSite that is not Strict, Lax or None")
    expires = cookie.expires or cookie.expiration_date or cookie.expiry or 0
    return Cookie(
        name=cookie.name,
        value=value,
        domain=domain,
        path=path,
        expires=expires if 0 < expires < math.inf and not cookie.session else None,
        secure=bool(cookie.secure),
        http_only=bool(cookie.http_only),
        same_site=_SAME_SITE[same_site],
    )
