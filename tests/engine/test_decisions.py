"""The engine's pure parts."""

import math

from hypothesis import given
from hypothesis import strategies as st

from trawl import Page, Reason, RenderError
from trawl._engine.politeness import LONGEST_PAUSE, LONGEST_PENALTY, Pacer
from trawl._engine.verdicts import LONGEST_BACKOFF, backoff, judge_error, judge_page


def page(status, retry_after=""):
    headers = {"retry-after": str(retry_after)}
    return judge_page(Page(url="http://a.test/", status=status, headers=headers))


verdicts = st.one_of(
    st.builds(page, st.sampled_from([200, 404, 429, 500, 503]), st.integers(-1, 1000)),
    st.builds(judge_error, st.builds(RenderError, st.sampled_from(Reason))),
)


@given(st.floats(0, 20), st.lists(st.tuples(verdicts, st.floats(0, 5))))
def test_a_pacer_is_polite_and_bounded_and_recovers(delay, history):
    pacer, now, last = Pacer(delay), 0.0, -math.inf
    for verdict, took in [*history, *[(page(200), 0.01)] * 30]:
        start = max(now, pacer.free_at)
        assert start >= last + delay
        pacer.start(start)
        last, now = start, start + took
        pacer.end(start, now)
        pacer.learn(verdict, start, now)
        assert delay <= pacer.gap <= max(delay, LONGEST_PENALTY)
        assert pacer.free_at <= now + LONGEST_PAUSE
        if verdict.throttled and not pacer.given_up(now):
            assert pacer.free_at >= now + (verdict.retry_after or 0)
    assert pacer.gap == delay


@given(st.integers(1, 50))
def test_pages_that_were_in_flight_together_count_once(count):
    one, many = Pacer(0), Pacer(0)
    one.learn(page(429), 0, 1)
    for _ in range(count):
        many.learn(page(429), 0, 1)
    many.learn(page(200), 0, 2)
    assert many == one


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_backoff_grows_to_a_limit(failures, jitter):
    assert 0.5 <= backoff(failures, jitter) <= backoff(failures + 1, jitter) <= LONGEST_BACKOFF


@given(st.integers(100, 999), st.text())
def test_any_answer_has_a_verdict(status, retry_after):
    verdict = page(status, retry_after)
    assert (verdict.outcome == "ok") == (status < 500 and status not in (403, 429))
    assert verdict.retry_after is None or 0 <= verdict.retry_after < math.inf


@given(verdicts)
def test_whatever_is_not_ok_says_why(verdict):
    assert (verdict.outcome == "ok") == (verdict.reason is None) == (verdict.error is None)
    assert not (verdict.is_transient and verdict.outcome in ("ok", "skipped"))
