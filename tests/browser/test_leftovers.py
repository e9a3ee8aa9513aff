"""Which pages that an app has moved to are in doubt."""

import json

from trawl._browser.page.leftovers import AppSite, Move, PageData, Survey

MENU = "a.menu\tHarbour"


def page(number, *texts, kept=()):
    items = [MENU, f"h1\tBoat {number}", *texts]
    return Survey(f"http://a.test/boats/{number}", items, [], [MENU, *kept])


def site_with(*pages):
    site = AppSite()
    for one in pages:
        site.learn_from_full_load(one, ())
    return site


def doubt(site, last, new, data=None, last_data=None):
    data, last_data = (PageData.of([json.dumps(one)]) for one in (data, last_data))
    return site.doubt_of(Move(new, data, last, last_data, {hash(item) for item in last.items}))


def test_what_all_pages_have_may_stay_and_nothing_else():
    first, last = page(1, "p\tIn Dover"), page(2, "p\tIn Porto")
    site = site_with(first, last)
    assert doubt(site, last, page(3, "p\tIn Dover")) is None
    stale = page(3, "p\tIn Porto", kept=["p\tIn Porto"])
    assert doubt(site, last, stale) == "p is as the last page left it"


def test_a_value_in_the_pages_own_data_may_stay_unless_a_field_is_missing():
    last = page(2, "p\tPorto")
    site, new = site_with(page(1, "p\tDover"), last), page(3, "p\tPorto", kept=["p\tPorto"])
    assert doubt(site, last, new, {"port": "Porto"}, {"port": "Porto"}) is None
    assert doubt(site, last, new, {"port": None, "built_in": "Porto"}, {"port": "Porto"})


def test_a_needless_doubt_excuses_only_what_the_app_is_seen_to_replace():
    last = page(2, "b\tsold")
    site, new = site_with(page(1, "b\tfree"), last), page(3, "b\tsold", kept=["b\tsold"])
    assert doubt(site, last, new)
    site.learn_from_full_load(new, ())
    later = page(4, "b\tsold", kept=["b\tsold"])
    assert doubt(site, new, later)
    assert doubt(site, new, page(5, "b\tfree")) is None
    assert doubt(site, new, later) is None


def test_a_doubt_that_was_right_is_never_given_up():
    last = page(2, "b\tsold")
    site = site_with(page(1, "b\tfree"), last)
    assert doubt(site, last, page(3, "b\tfree")) is None
    for number, truth in [(4, "b\tfree"), (5, "b\tsold"), (6, "b\tsold")]:
        assert doubt(site, last, page(number, "b\tsold", kept=["b\tsold"]))
        site.learn_from_full_load(page(number, truth), ())


def test_a_doubt_does_not_quote_the_page():
    last = page(2, "input#token\thunter2")
    new = page(3, "input#token\thunter2", kept=["input#token\thunter2"])
    assert "hunter2" not in doubt(site_with(page(1), last), last, new)
