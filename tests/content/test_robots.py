import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trawl._content.robotstxt import ALLOW_ALL, Rules
from trawl._model.version import PRODUCT

SITE = "https://shop.example"
PRIVATE = b"User-agent: *\nDisallow: /private\n"


def allows(body, path, **options):
    return Rules.parse(body, **options).allows(SITE + path)


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + PRIVATE,
        b"\xef\xbb" + PRIVATE,
        b"# caf\xe9\n" + PRIVATE,
        PRIVATE.decode().encode("utf-16"),
        PRIVATE.replace(b"\n", b"\r"),
        PRIVATE + "# not a line end:\u2028Disallow: /\n".encode(),
        PRIVATE + b"Disallow: /a\x0cDisallow: /\n",
        PRIVATE + b"Disallow: https://other.example/\n",
        PRIVATE + b"User-agent: tr\nUser-agent: trawler\nUser-agent: trawl-x\nDisallow: /\n",
        PRIVATE + b"Crawl-delay: 1\nUser-agent: other\nDisallow: /\n",
        b"User-agent: *\nDisallow: /\nUser-agent: Trawl/1.0\nDisallow: /private",
        b"User-agent: %s\nDisallow: /private" % PRODUCT.encode(),
        b"User-agent: trawl\nNoindex: /\nSitemap: /s\nUser-agent: other\nDisallow: /private",
        b"User-agent: trawl\nDisallow: /a\n\nUser-agent: trawl\nDisallow: /private",
    ],
)
def test_awkward_files_say_the_same(body):
    assert not allows(body, "/private/1")
    assert allows(body, "/")
    assert allows(body, "/public")


def test_an_empty_group_of_our_own_beats_the_general_one():
    assert allows(PRIVATE + b"User-agent: trawl\nDisallow:", "/private")


@pytest.mark.parametrize(
    ("rule", "path"),
    [("/café".encode(), "/caf%C3%A9"), (b"/caf\xe9", "/caf%E9"), (b"/%7Ea", "/~a")],
)
def test_paths_are_compared_as_bytes(rule, path):
    assert not allows(b"User-agent: *\nDisallow: " + rule, path)


@pytest.mark.parametrize(
    ("value", "delay"),
    [("2.5", 2.5), ("0", 0), *((bad, None) for bad in ("-1", "nan", "inf", "1e999", "soon", ""))],
)
def test_delay(value, delay):
    assert Rules.parse(PRIVATE + f"Crawl-delay: {value}".encode()).delay == delay


def test_another_agents_delay_is_not_ours():
    assert Rules.parse(b"User-agent: other\nCrawl-delay: 60\n" + PRIVATE).delay is None
    body = b"User-agent: *\nCrawl-delay: 1\nUser-agent: other\nCrawl-delay: 60"
    assert Rules.parse(body).delay == 1


def test_sitemaps_belong_to_no_group():
    body = f"Sitemap: {SITE}/a\nUser-agent: other\nSitemap:\nSitemap: {SITE}/é\nsitemap:{SITE}/a"
    assert Rules.parse(body.encode()).sitemaps == (f"{SITE}/a", f"{SITE}/%C3%A9")


def test_a_cut_line_is_no_rule():
    for end in range(len(PRIVATE) + 1):
        assert allows(PRIVATE[:end], "/public", truncated=True)
    assert not allows(PRIVATE, "/private", truncated=True)


def test_many_wildcards_do_not_backtrack():
    assert allows(b"User-agent: *\nDisallow: /" + b"*a" * 5000 + b"b$", "/" + "a" * 60_000)


def test_many_agents_with_many_rules_are_not_multiplied():
    agents = b"".join(b"User-agent: a%d\nUser-agent: *\n" % n for n in range(20_000))
    assert not allows(agents + b"Disallow: /x\n" * 30_000, "/x")


def test_allow_all():
    assert ALLOW_ALL.allows(f"{SITE}/a")


FIELDS = st.sampled_from([b"user-agent:*", b"allow:", b"disallow:", b"crawl-delay:", b"sitemap:"])


@given(st.lists(st.tuples(FIELDS, st.binary(max_size=8)).map(b"".join)), st.booleans())
def test_any_bytes_parse(lines, truncated):
    rules = Rules.parse(b"\n".join(lines), truncated=truncated)
    assert rules.allows(f"{SITE}/robots.txt")
    odd = f"{SITE}//[%ff?"
    assert rules.allows(odd) or b"disallow" in b"".join(lines)
    assert rules.delay is None or rules.delay >= 0


# The suite predates RFC 9309, and these cases contradict it.
OVERRULED = {
    # 2.2.2: paths are compared after percent-encoding is made uniform.
    "correctness/non-ascii-paths/1.1",
    "correctness/non-ascii-paths/2.1",
    "correctness/non-ascii-paths/3.0",
    # 2.2.2: /robots.txt itself is always allowed.
    "stress/327748/0.5",
    "stress/369883/0.5",
    "stress/369883/0.9",
    "stress/860237/0.9",
}


def test_googles_suite(suites):
    cases = [json.loads(line) for line in (suites / "robots.jsonl").read_bytes().splitlines()]
    standard = [case for case in cases if not case["google_specific"]]
    differing = set()
    for case in standard:
        rules = Rules.parse(base64.b64decode(case["robots_b64"]), product=case["agent"])
        if rules.allows(case["url"]) != case["allowed"]:
            differing.add(case["id"])
    assert len(standard) == 378
    assert differing == OVERRULED
