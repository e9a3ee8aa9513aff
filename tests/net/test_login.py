"""Login files, and which of their cookies are sent."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._backends.http import open_http
from trawl._config.files import parse_login
from trawl._config.settings import RendererSettings
from trawl._model.credentials import Cookie, StorageState
from trawl._model.errors import SetupError
from trawl._model.request import Request
from trawl._net.cookies import SessionCookies
from trawl.testing._server import Reply

NETSCAPE = (
    "# Netscape HTTP Cookie File\n\n"
    "#HttpOnly_shop.example\tTRUE\t/\tTRUE\t4000000000\tid\thunter2\n"
    "shop.example\tFALSE\t/cart\tFALSE\t0\tempty\t\n"
)
FLAGS = {"secure": True, "expires": 4e9}
ID = {"name": "id", "value": "hunter2", "domain": ".shop.example"}
EMPTY = {"name": "empty", "value": "", "domain": "shop.example", "path": "/cart"}
COOKIES = (Cookie(**ID, **FLAGS, http_only=True), Cookie(**EMPTY))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "login").write_bytes(text.encode(encoding))
        return RendererSettings(storage_state=tmp_path / "login").storage_state

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cookies_txt_however_it_was_saved(read, encoding):
    for text in (NETSCAPE, NETSCAPE.replace("\n", "\r\n"), NETSCAPE.replace("\t", "    ")):
        assert read(text, encoding).cookies == COOKIES


def test_playwrights_storage_state(read):
    origins = [{"origin": "https://Shop.example", "localStorage": [{"name": "a", "value": "1"}]}]
    cookies = [{**ID, **FLAGS, "httpOnly": True}, {**EMPTY, "expires": -1}]
    state = read(json.dumps({"cookies": cookies, "origins": origins}), "utf-8-sig")
    assert (state.cookies, state.local_storage) == (COOKIES, {"https://shop.example": {"a": "1"}})


def test_cookies_as_a_browser_extension_exports_them(read):
    lasting = {"domain": "shop.example", "hostOnly": False, "expirationDate": 4e9, "secure": True}
    nulls = dict.fromkeys(("sameSite", "storeId", "secure", "expirationDate", "partitionKey"))
    cookies = [
        {**ID, **lasting, "httpOnly": True, "session": False, "sameSite": "unspecified", "id": 1},
        {**EMPTY, **nulls, "domain": ".shop.example", "hostOnly": True, "session": True},
    ]
    assert read(json.dumps(cookies, indent=4)).cookies == COOKIES
    spelled = [{**ID, "sameSite": name} for name in ("lax", "strict", "no_restriction", "None")]
    same_sites = [cookie.same_site for cookie in read(json.dumps(spelled)).cookies]
    assert same_sites == ["Lax", "Strict", "None", "None"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no cookie"),
        ("id=hunter2", "line 1"),
        (NETSCAPE.replace("4000000000", "hunter2"), "line 3"),
        (NETSCAPE.replace("hunter2", "hunter2; a=b"), "semicolon"),
        ('{"cookies": [hunter2', "column 14"),
        (json.dumps(ID), '"cookies" list'),
        ("[]", "no cookie"),
        (json.dumps([ID, {"value": "hunter2"}]), r"\[1\]. is incomplete"),
        (json.dumps({"cookies": [{**ID, "sameSite": "hunter2"}]}), "sameSite"),
        (json.dumps({"cookies": [], "origins": [{"origin": "hunter2"}]}), "origin 1"),
    ],
)
def test_a_bad_file_gives_the_cause_and_no_value(read, text, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(SetupError, match="No such file"):
        RendererSettings(storage_state=tmp_path / "absent")


@given(st.integers(0, len(NETSCAPE)), st.text(max_size=5))
def test_a_damaged_file_is_read_or_explained(place, noise):
    try:
        assert parse_login(NETSCAPE[:place] + noise + NETSCAPE[place + 1 :]).cookies
    except ValueError as error:
        assert str(error).startswith("Playwright's storage state, ")


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://shop.example/cart/1", "empty=; id=hunter2"),
        ("https://a.shop.example/cart", "id=hunter2"),
        ("https://shop.example/carts", "id=hunter2"),
        ("http://shop.example/cart", "empty="),
        ("https://myshop.example/cart", None),
    ],
)
def test_only_matching_cookies_are_sent(url, sent):
    assert SessionCookies(StorageState(COOKIES)).added_to({}, url).get("cookie") == sent


async def test_a_redirect_can_replace_a_cookie_but_not_take_it_elsewhere(site, other_site):
    site.add("/b", Reply(status=302, headers={"location": other_site.base}))
    url = site.add("/a", Reply(status=302, headers={"location": "/b", "set-cookie": "id=2"}))
    login = StorageState((Cookie(name="id", value="1", domain="127.0.0.1"),))
    async with open_http(RendererSettings(storage_state=login)) as renderer:
        await renderer.render(Request(url, plain=True))
    assert [hit.headers.get("cookie") for hit in site.log + other_site.log] == [
        "id=1",
        "id=2",
        None,
    ]


@pytest.mark.parametrize("options", [{"device": "mobile"}, {"scroll": True}, {"pdf": True}])
async def test_plain_http_refuses_what_needs_a_browser(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        await open_http(RendererSettings(**options)).__aenter__()
