"""How long each kind of call holds a page, and what a site's earlier pages change about that."""

import math

import attrs
import pytest

from trawl._browser.page.appearance import Activity, Channel, Look
from trawl._browser.page.readiness import Lessons, Readiness
from trawl._browser.page.traffic import Traffic, without_queries

SITE = "https://shop.example"
FINISHED = Look(letters=400, size=400, is_blank=False)
GAP = attrs.evolve(FINISHED, has_gap=True)
PLACEHOLDER = attrs.evolve(FINISHED, placeholder="a spinner")
TIMEOUT = 30


def held(look, url=None, *, lessons=None, answered=math.inf, activity=None):
    """For how many seconds a page is waited for, which makes one call and never changes."""
    traffic = Traffic(f"{SITE}/page", 0)
    readiness = Readiness(traffic, lessons or Lessons(), succeeded=True)
    readiness.begin(0)
    if url:
        traffic.started("1", "GET", url, "XHR", "frame", 0)
    for tenth in range(TIMEOUT * 10 + 1):
        if (now := tenth / 10) >= answered:
            traffic.ended("1", now)
        readiness.see(look, activity or Activity(), now)
        if readiness.hold(now) is None:
            break
    readiness.finish(now)
    return now


@pytest.mark.parametrize(
    ("url", "seconds"),
    [
        (f"{SITE}/api/products", [30, 30, 30, 6]),
        ("https://api.shop.example/products", [30, 30, 30, 6]),
        ("https://search.example/query", [30, 30, 6, 3]),
        (f"{SITE}/api/poll?since=1", [30, 10, 6, 1]),
        (f"{SITE}/apollo/subscriptions/polls", [30, 30, 30, 6]),
        (None, [0, 0, 0, 0]),
    ],
)
def test_the_less_a_page_shows_the_longer_an_open_call_holds_it(url, seconds):
    assert [held(look, url) for look in (Look(), PLACEHOLDER, GAP, FINISHED)] == seconds


def test_a_call_that_earlier_pages_waited_for_in_vain_is_tried_only_now_and_then():
    lessons = Lessons()
    waits = [held(FINISHED, f"{SITE}/chat/{n}", lessons=lessons) for n in range(100)]
    assert [n for n, seconds in enumerate(waits) if seconds > 1] == [0, 1, 17, 81]


def test_a_call_that_has_been_answered_is_not_taken_for_a_long_poll_when_it_hangs():
    lessons, url = Lessons(), f"{SITE}/api"
    answers = [math.inf, 9, math.inf, math.inf, 9]
    assert [held(GAP, url, lessons=lessons, answered=at) for at in answers] == [30, 9, 30, 30, 9]


def test_no_lesson_cuts_an_empty_page_short():
    lessons, url = Lessons(), "https://widget.example/chat"
    assert [held(GAP, url, lessons=lessons) for _ in range(3)] == [6, 6, 0.5]
    assert held(Look(), url, lessons=lessons) == TIMEOUT


def test_a_spinner_that_never_goes_is_learned_too():
    lessons, ticking = Lessons(), Activity(has_timers=True)
    assert [held(PLACEHOLDER, lessons=lessons, activity=ticking) for _ in range(3)] == [10, 10, 3]


@pytest.mark.parametrize(("has_brought_text", "seconds"), [(False, 0.2), (True, 3)])
def test_a_quiet_socket_is_learned_unless_the_page_comes_by_it(has_brought_text, seconds):
    socket = Channel("WebSocket", "wss://shop.example/", None, has_brought_text=has_brought_text)
    lessons, activity = Lessons(), Activity(channels=(socket,))
    assert [held(FINISHED, lessons=lessons, activity=activity) for _ in range(3)] == [3, 3, seconds]


def test_a_worker_that_has_answered_holds_a_finished_page_only_briefly():
    activity = Activity(channels=(Channel("worker", f"{SITE}/search.js", None),))
    assert [held(look, activity=activity) for look in (PLACEHOLDER, GAP, FINISHED)] == [10, 3, 0.5]


def test_a_long_poll_that_follows_a_handshake_is_waited_for_like_any_other():
    traffic = Traffic(SITE, 0)
    readiness = Readiness(traffic, Lessons(), succeeded=True)
    readiness.begin(0)
    for step in "123":
        traffic.ended(str(int(step) - 1), 0)
        traffic.started(step, "GET", f"{SITE}/socket.io/?t={step}", "XHR", "frame", 0)
    readiness.see(GAP, Activity(), 0)
    assert [readiness.hold(now) is not None for now in (5, 7)] == [True, False]


def test_a_failed_call_is_forgotten_once_it_succeeds_under_a_new_time_stamp():
    traffic = Traffic(SITE, 0)
    for path in ("a?_=1800000000", "b/1800000000"):
        for step, answer in (("1", 502), ("2", 200)):
            traffic.started(step, "GET", f"{SITE}/{path}{step}", "XHR", "frame", 0)
            traffic.answered(step, answer, "application/json", 0)
            traffic.ended(step, 0)
    assert [call.name for call in traffic.failed] == [f"{SITE}/b/18000000001"]


def test_messages_lose_the_parts_of_urls_that_hold_secrets():
    message = "Why? https://me:pw@a.example/b?k=1#t=2 and /c?token=3 and /d;jsessionid=4 failed"
    assert without_queries(message) == "Why? https://a.example/b and /c and /d failed"


def test_pings_stop_counting_but_chains_do_not():
    def counted(path, first):
        traffic = Traffic(SITE, 0)
        for n in range(80):
            traffic.started(str(n), "GET", f"{SITE}{path}{first + n}", "XHR", "frame", n / 4)
            traffic.ended(str(n), n / 4 + 0.2)
        return traffic.changes // 2

    assert counted("/rows?page=", 0) == 50
    assert counted("/rows?_=", 1_800_000_000) == counted("/ping?n=", 0) == 2
