import gzip

import pytest
import trio

import trawl
from tests.engine.web import answer, failure, robots

A = "http://a.test"


def linking(*targets, head=""):
    links = "".join(f'<a href="{target}">link</a>' for target in targets)
    return answer(body=f"<html>{head}{links}", content_type="text/html")


def sitemap(*urls, tag="url", packed=False):
    root = "urlset" if tag == "url" else "sitemapindex"
    xml = f"<{root}>{''.join(f'<{tag}><loc>{url}</loc></{tag}>' for url in urls)}</{root}>".encode()

    async def respond(url):
        await trio.sleep(1)
        body = gzip.compress(xml) if packed else xml
        return trawl.Page(url=url, body=body, headers={"content-type": "text/html"})

    return respond


def paths(results):
    return sorted(url.removeprefix(A) for url in results)


@pytest.mark.parametrize(
    ("follow", "more"),
    [
        (None, []),
        ("prefix", ["/docs/a"]),
        ("host", ["/blog", "/docs/a"]),
        ("site", ["/blog", "/docs/a", "http://shop.a.test/"]),
    ],
)
async def test_scopes(web, autojump_clock, follow, more):
    web.sites[f"{A}/docs/"] = linking(
        "a#top", "/blog", "http://shop.a.test", "http://b.test", "http://["
    )
    results = await web.crawl([f"{A}/docs/"], follow=follow)
    assert paths(results) == sorted(["/docs/", *more])
    assert all((r.referrer, r.depth) == (f"{A}/docs/", 1) for r in list(results.values())[1:])
    assert web.ended.tally == ({"invalid": 1, "out_of_scope": 4 - len(more)} if follow else {})


async def test_base_frames_and_nofollow(web, autojump_clock):
    others = "<base href=/b/><iframe src=frame></iframe><area href=area><a rel=nofollow href=no>"
    web.sites[f"{A}/"] = linking("shy", head=others)
    web.sites[f"{A}/b/shy"] = linking("/hidden", head="<meta name=robots content=nofollow>")
    polite = ["/", "/b/area", "/b/frame", "/b/shy"]
    assert paths(await web.crawl([A], follow="host")) == polite
    everything = sorted([*polite, "/b/no", "/hidden"])
    assert paths(await web.crawl([A], follow="host", ignore_robots=True)) == everything


async def tree(url):
    return await linking(*(f"{url.rstrip('/')}/{name}{url.count('/')}" for name in "xy"))(url)


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({"depth": 0}, 2),
        ({"depth": 2}, 14),
        ({"max_pages": 9}, 9),
        ({"max_pages_per_host": 5}, 10),
        ({"depth": 2, "exclude": "*/y*"}, 6),
        ({"depth": 2, "include": ["/x*", "http://b.test/*"]}, 11),
    ],
)
async def test_limits(web, autojump_clock, limits, count):
    web.sites["a.test"] = web.sites["b.test"] = tree
    results = await web.crawl([A, "http://b.test"], follow="host", **limits)
    assert len(results) == len(web.pages()) == count


async def test_a_listed_url_past_the_cap_still_gets_its_record(web, autojump_clock):
    results = await web.crawl([f"{A}/{n}" for n in range(5)], max_pages=3)
    assert (
        sorted(str(result.reason) for result in results.values()) == ["None"] * 3 + ["budget"] * 2
    )


async def test_scope_holds_across_redirects(web, autojump_clock, caplog):
    web.sites[f"{A}/"] = linking("/out")
    web.sites[f"{A}/out"] = answer(302, location="http://b.test/hidden")
    web.sites[f"{A}/moved"] = answer(301, location="http://b.test/")
    web.sites["http://b.test/"] = linking("/more", f"{A}/back")
    results = await web.crawl([A, f"{A}/moved"], follow="host")
    assert paths(results) == ["/", "/moved", "/out"]
    assert (results[f"{A}/out"].reason, results[f"{A}/moved"].outcome) == ("out_of_scope", "ok")
    assert [hit.url for hit in web.pages("b.test")] == ["http://b.test/"]
    assert "List http://b.test/ instead" in caplog.text


async def test_a_depth_alone_is_refused(web):
    with pytest.raises(trawl.SetupError, match="add follow"):
        await web.crawl([A], depth=2)


async def test_secrets_follow_links_on_their_own_origin_only(web, autojump_clock):
    web.sites[f"{A}/"] = linking("/inner", "http://shop.a.test/")
    await web.crawl(["http://ada:pw@a.test"], follow="site", header={"X-Key": "k"})
    assert web.hits(f"{A}/inner")[0].headers.keys() == {"authorization", "x-key"}
    assert not any(hit.headers for hit in web.log if "shop." in hit.url)


@pytest.mark.parametrize(
    "next_of",
    [
        lambda url, n: "more/",
        lambda url, n: f"/search?page={n}",
        lambda url, n: f"/?PHPSESSID={n * 7919:032x}",
        lambda url, n: f"/calendar?year={2026 + n // 12}&month={n % 12 + 1}",
        lambda url, n: f"/events/{2026 + n // 12}/{n % 12 + 1:02}/",
        lambda url, n: f"{url}{'&' if '?' in url else '?'}sort=asc",
    ],
)
async def test_endless_spaces_end(web, autojump_clock, next_of):
    async def endless(url):
        assert len(web.log) < 1000
        return await linking(next_of(url, len(web.log)))(url)

    web.sites["a.test"] = endless
    assert {result.outcome for result in (await web.crawl([A], follow="host")).values()} == {"ok"}


async def test_long_pagination_is_no_trap(web, autojump_clock):
    async def listing(url):
        n = int(url.partition("=")[2])
        return await linking(f"http://b.test/p/{n}", *[f"?page={n + 1}"] * (n < 300))(url)

    web.sites["a.test"] = listing
    assert len(await web.crawl([f"{A}/?page=1"], follow="host")) == 300


async def test_sitemaps_are_found_through_robots_txt_and_read_by_their_bytes(web, autojump_clock):
    web.sites |= {
        f"{A}/robots.txt": robots(f"Disallow: /private\nSitemap: {A}/index.txt"),
        f"{A}/index.txt": sitemap(
            f"{A}/one", "http://cdn.test/two", f"{A}/index.txt", f"{A}/bad", tag="sitemap"
        ),
        f"{A}/one": sitemap(f"{A}/1", f"{A}/private", "http://b.test/", packed=True),
        "http://cdn.test/two": sitemap(f"{A}/2", f"{A}/1"),
        f"{A}/bad": answer(404),
    }
    results = await web.crawl([A], sitemap=True)
    assert paths(results) == ["/", "/1", "/2", "/private"]
    assert results[f"{A}/private"].reason == "robots"
    assert web.ended.tally == {"sitemaps": 3, "sitemaps_failed": 1, "out_of_scope": 1}
    assert web.ended.pending == 0


async def test_a_sitemap_as_a_source_resumes(web, autojump_clock, job):
    parts = [f"{A}/part{n}" for n in range(3)]
    web.sites[f"{A}/sitemap.xml"] = sitemap(*parts, tag="sitemap")
    web.sites |= {part: sitemap(f"{part}/page") for part in parts}
    web.sites[parts[1]] = web.sites[parts[2]] = lambda _: trio.sleep_forever()
    async with trawl.open_crawl([f"{A}/sitemap.xml"], renderer=web, job=job) as crawl:
        assert (await anext(crawl)).url == f"{parts[0]}/page"
    web.sites |= {part: sitemap(f"{part}/page") for part in parts}
    assert paths(await web.crawl([f"{A}/sitemap.xml"], job=job)) == ["/part1/page", "/part2/page"]
    assert len(web.hits(f"{A}/sitemap.xml")) == len(web.hits(parts[0])) == 1


async def test_a_listed_sitemap_that_is_none_gets_a_record(web, autojump_clock):
    assert (await web.crawl([f"{A}/sitemap.xml"]))[f"{A}/sitemap.xml"].page.status == 404


async def test_changes_are_judged_by_text_and_a_timeout_is_never_gone(web, autojump_clock, job):
    kept = ["/same", "/changed", "/removed", "/slow"]
    web.sites |= {
        f"{A}/": linking(*kept, "/unlinked"),
        f"{A}/slow": linking("/behind-slow"),
        f"{A}/unlinked": linking("/behind-unlinked"),
        f"{A}/same": answer(body="<p id=1>Text</p><script>1</script>"),
    }
    await web.crawl([A], follow="host", job=job)
    web.sites |= {
        f"{A}/": linking(*kept, "/new"),
        f"{A}/same": answer(body="<p id=2>Text</p><script>2</script>"),
        f"{A}/changed": answer(body="<p>Other</p>"),
        f"{A}/removed": answer(404),
        f"{A}/slow": failure("timeout"),
    }
    results = await web.crawl([A], follow="host", changed_since=job)
    assert {url.removeprefix(A): result.change for url, result in results.items()} == {
        "/": "same",
        "/same": "same",
        "/changed": "changed",
        "/new": "new",
        "/removed": "gone",
        "/unlinked": "gone",
        "/behind-unlinked": "gone",
        "/slow": None,
    }
