"""A trap is a walk that goes on, and no single link is one."""

import datetime
import itertools
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.engine.web import answer
from trawl._engine import frontier

A = "http://a.test"
NOW = datetime.date.today().year


@pytest.fixture(autouse=True)
def short_walks(monkeypatch):
    monkeypatch.setattr(frontier, "MOST_FAR_REPEATS", 20)
    monkeypatch.setattr(frontier, "FAR_DEPTH", 90)


def page(links, text=""):
    return answer(body=f"<p>{text}</p>" + "".join(f'<a href="{to}">link</a>' for to in links))


def words(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(abs(number)))


def serve(web, respond):
    async def site(url):
        assert len(web.log) < 400
        return await respond(**{k: int(v) for k, v in parse_qsl(urlsplit(url).query)})(url)

    web.sites["a.test"] = site


async def test_no_single_link_is_a_trap(web, autojump_clock):
    odd = ["/?year=1776", "/calendar/2525/01", "/a?date=9999-12-31", "/a" * 30, "/" + "x" * 5000]
    odd += ["/?" + "id=1&" * 60, "/?to=%2525252520"]
    for here, there in itertools.pairwise(["/", "/shop", "/shop/all"]):
        web.sites[A + here] = page([there])
    web.sites[f"{A}/shop/all"] = page(odd)
    assert {A + link for link in odd} <= (await web.crawl([A], follow="host")).keys()
    assert "endless" not in web.ended.tally


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("text", [str, words])
async def test_an_endless_calendar_ends(web, autojump_clock, step, text):
    serve(web, lambda year: page([f"/calendar?year={year + step}"], text(year)))
    results = await web.crawl([f"{A}/calendar?year={NOW}"], follow="host")
    assert 20 < len(results) <= 91
    assert web.ended.tally["endless"] == 1


async def test_a_calendar_with_many_views_ends_soon(web, autojump_clock):
    def calendar(year, month=None):
        months = [f"/calendar/month?year={year}&month={n}" for n in range(1, 4)]
        return page([*months, *(f"/calendar/year?year={year + n}" for n in (-1, 1))], year)

    serve(web, calendar)
    assert len(await web.crawl([f"{A}/calendar/year?year={NOW}"], follow="host")) < 220


async def test_an_archive_of_old_years_is_whole(web, autojump_clock):
    serve(web, lambda year: page([f"/?year={year - 1}"] * (year > 1720), words(year)))
    assert len(await web.crawl([f"{A}/?year=1799"], follow="host")) == 80


async def test_old_years_that_look_alike_keep_what_they_link_to(web, autojump_clock):
    def archive(year=None, item=None):
        years = [f"/?year={n}" for n in range(1700, 1750)]
        return page([f"/?year={year}&item=1"] if year else years, year)

    serve(web, archive)
    assert len(await web.crawl([A], follow="host")) == 101
