"""One copy of a page: which URLs are merged, which never are, and what the outputs then hold."""

import hashlib
import itertools
import json
from pathlib import Path

import pytest
import trio

import trawl
from tests.engine.test_workers import Fleet
from tests.engine.web import answer
from tests.runners import run
from trawl._api.export import export_job
from trawl._api.outputs import Outputs
from trawl._api.runner import CrawlRunner
from trawl._config.settings import Config
from trawl._content import urls
from trawl.testing._server import Reply, redirect

HTTP = {"backend": "http", "ignore_robots": True}
CANONICAL = '<link rel="canonical" href="/rope">'
ROPE = "<title>Rope</title><h1>Hemp rope</h1>"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def results_of(site, paths, **options):
    async with trawl.open_crawl([site.base + path for path in paths], **HTTP | options) as crawl:
        return {result.url.removeprefix(site.base): result async for result in crawl}


async def duplicates_in(site, paths, **options):
    results = await results_of(site, paths, **options)
    return {
        path: result.duplicate_of.removeprefix(site.base)
        for path, result in results.items()
        if result.duplicate_of
    }


def lines_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture(params=[{}, {"job": "job"}], ids=["temporary", "kept"])
def job(request):
    """A kept job reads a page's content only when it must, and a temporary one as it comes."""
    return request.param


@pytest.fixture
async def shop(site):
    """Six URLs of one page, which the home page links to."""
    paths = ["/a", "/old-a", "/a/index.html", "/a/", "/copy", "/a/?ref=home"]
    site.add("/", "<h1>Home</h1>" + "".join(f'<a href="{path}">Rope</a>' for path in paths))
    site.add("/a", redirect("/a/", 301))
    site.add("/old-a", redirect("/a"))
    for path in ("/a/", "/a/index.html", "/copy"):
        site.add(path, ROPE + '<link rel="canonical" href="/a/">')
    return site


@pytest.mark.parametrize("backend", ["http", "local"])
async def test_each_url_has_a_record_and_items_and_files_come_once(shop, backend):
    options = {"backend": backend, "follow": "host", "extract": ["name=h1"], "job": "job"}
    options |= {"screenshot": backend == "local", "files": "files"}
    runner = await run([shop.base], options | {"output": "docs/", "items": "items.jsonl"})
    assert sorted(item["name"] for item in lines_in("items.jsonl")) == ["Hemp rope", "Home"]
    assert len(list(Path("docs").rglob("*.md"))) == 2
    assert len(list(Path("files").rglob("*.png"))) == (2 if backend == "local" else 0)
    assert runner.statistics().copies == 5

    await export_job(Path("job"), Config.parse({"output": "pages.jsonl"}).output)
    records = [record for record in lines_in("pages.jsonl") if record["title"] == "Rope"]
    [original] = [record for record in records if record["duplicate_of"] is None]
    assert original["items"] == [{"name": "Hemp rope"}]
    others = [(r["duplicate_of"], r["items"], r["outcome"]) for r in records if r is not original]
    assert others == [(original["url"], [], "ok")] * 5


@pytest.mark.parametrize(
    "copy",
    [
        "/a/index.html",
        "/a/?utm_source=mail&gclid=1",
        "/a/?sort=price",
        "/a/;jsessionid=1A",
        "/a",
    ],
)
async def test_the_plain_url_is_the_original_though_it_answers_last(site, copy):
    async def reply(incoming):
        await trio.sleep(0.2 if incoming.target == "/a/" else 0)
        return Reply(ROPE + '<link rel=canonical href="/a/">' * (copy == "/a"))

    site.pages |= dict.fromkeys(("/a/", copy.partition("?")[0]), reply)
    assert await duplicates_in(site, [copy, "/a/"], ignore_param="sort") == {copy: "/a/"}


@pytest.mark.parametrize(
    "template",
    [
        "<script>var nonce = {}</script>",
        '<script nonce="{}" src="/app.js"></script>',
        "<!-- served by node {} -->",
        '<meta name="csrf-token" content="{}">',
        '<form><input value="{}" type="hidden"></form>',
        '<p id="r{0}" class="c{0}">Strong</p>',
        '<a href="/login?next=/{}">Log in</a>',
        '<a href="/cart?id=1&amp;utm_content={}">Buy</a>',
    ],
)
async def test_what_no_reader_sees_does_not_keep_copies_apart(site, job, template):
    site.add("/rope", CANONICAL + ROPE + template.format(1))
    site.add("/copy", CANONICAL + ROPE + template.format(2))
    assert await duplicates_in(site, ["/rope", "/copy"], **job) == {"/copy": "/rope"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            (ROPE + template.format(1), ROPE + template.format(2))
            for template in (
                "<p>{} euros",
                "<img src=/photo-{}.jpg>",
                '<img\ndata-src="/photo-{}.jpg">',
                '<a href="/download?id={}">Download</a>',
                "<iframe src='/video/{}'></iframe>",
                '<input name="length" value="{}">',
                '<script type="application/ld+json">{{"sku": {}}}</script>',
                '<b data-sku="{}"></b>',
                "<script>a < b</script><p>{}",
                "<p>1 < {} > 0",
            )
        ),
        ("<title>One</title><p>Rope", "<title>Two</title><p>Rope"),
        (ROPE + "<p>23", ROPE + "<p>2<sup>3</sup>"),
        (ROPE + "<p hidden>Out<p>In", ROPE + "<p>Out<p hidden>In"),
        (ROPE + '<p style="display:none">Out<p>In', ROPE + '<p>Out<p style="display:none">In'),
        (ROPE + "<input type=checkbox checked>", ROPE + "<input type=checkbox>"),
        ("<title>App</title><script>id=1</script>", "<title>App</title><script>id=2</script>"),
    ],
)
async def test_pages_that_differ_are_not_merged_whatever_their_canonical_says(
    site, job, one, other
):
    site.add("/rope", CANONICAL + one)
    site.add("/other", CANONICAL + other)
    assert await duplicates_in(site, ["/rope", "/other"], extract="sku=b@data-sku", **job) == {}


async def test_the_same_content_alone_or_the_same_address_alone_is_no_duplicate(site, job):
    numbers = itertools.count()

    async def differing(incoming):
        return Reply(f"<p>Result {next(numbers)}")

    site.pages |= {"/one": ROPE, "/two": ROPE, "/a/": differing, "/a/index.html": differing}
    site.pages |= {"/search": redirect("/a/"), "/dead": redirect("/missing", 301)}
    paths = [*site.pages, "/a/?utm_source=x", "/search?q=2", "/missing"]
    assert await duplicates_in(site, paths, **job) == {}


@pytest.mark.parametrize("concurrency", [1, 8])
async def test_each_content_at_one_address_has_its_own_original(site, job, concurrency):
    paths = [f"/{name}{n}" for n in range(3) for name in "ab"]
    site.pages |= {path: f"{CANONICAL}<p>{path[1]}" for path in paths}
    found = await duplicates_in(site, paths, concurrency=concurrency, **job)
    assert len(found) == 4
    assert sorted(original[1] for original in set(found.values())) == ["a", "b"]
    assert all(copy[1] == original[1] for copy, original in found.items())


async def test_a_copy_of_a_duplicate_names_the_original(site, job):
    seconds = itertools.count()

    async def moving(incoming):
        return Reply(f"{ROPE}<link rel=canonical href=/at/{next(seconds)}>")

    site.pages |= {"/new": moving, "/old": redirect("/new", 301), "/at/1": ROPE}
    found = await duplicates_in(site, ["/new", "/old", "/at/1"], concurrency=1, **job)
    assert found == {"/old": "/new", "/at/1": "/new"}


async def test_a_page_whose_content_cannot_be_read_is_compared_by_its_bytes(site, job):
    unreadable = f'{CANONICAL}<a href="?n=&#{"9" * 5000};">Rope</a>'
    site.pages |= {"/rope": unreadable, "/copy": unreadable, "/other": f"{unreadable}<p>More"}
    assert await duplicates_in(site, [*site.pages], **job) == {"/copy": "/rope"}


async def test_a_permanent_redirect_gives_a_duplicate_though_the_page_has_a_clock(site):
    seconds = itertools.count()

    async def with_a_clock(incoming):
        return Reply(f"{ROPE}<footer>12:00:0{next(seconds)}")

    site.pages |= {"/old": redirect("/new", 301), "/new": with_a_clock}
    assert await duplicates_in(site, ["/old", "/new"]) == {"/old": "/new"}


@pytest.mark.slow
async def test_a_hash_route_s_query_makes_a_page_only_if_it_changes_the_content(site):
    show = "document.write(`<h1>${location.hash.match(/oar|rope|fees/) ?? 'Home'}</h1>`)"
    site.add("/", f"<script>{show}</script>")
    paths = ["/", "/#/", "/#/fees", "/#/fees?id=mooring", "/#/item?id=oar", "/#/item?id=rope"]
    copies = await duplicates_in(site, paths, backend="local", per_host=1)
    assert copies == {"/#/": "/", "/#/fees?id=mooring": "/#/fees"}


async def test_a_post_is_never_a_duplicate(site):
    url = site.add("/rope", CANONICAL + ROPE)
    requests = [url, *(trawl.Request(url, method="POST", body=body) for body in (b"a", b"b"))]
    async with trawl.open_crawl(requests, **HTTP) as crawl:
        assert [result.duplicate_of async for result in crawl] == [None] * 3


async def test_a_download_is_kept_once(site):
    file = site.add("/list.csv", Reply("a,b", content_type="text/csv"))
    alias = site.add("/latest", redirect("/list.csv"))
    await run([alias, file], HTTP | {"output": "pages.jsonl", "files": "files"})
    [kept] = Path("files").rglob("*.csv")
    assert {r["url"]: r["file"] for r in lines_in("pages.jsonl")} == {file: str(kept), alias: None}


async def test_each_handler_s_items_come_once_even_if_the_original_had_no_handler(site):
    plugin = trawl.Plugin("shop")

    @plugin.page("/p/*")
    async def product(visit):
        visit.emit({"url": visit.page.url, "price": 9})

    site.pages |= dict.fromkeys(paths := ["/rope", "/p/1", "/p/2"], CANONICAL + ROPE)
    results = await results_of(site, paths, plugins=[plugin], extract="name=h1", per_host=1)
    assert [results[path].items for path in paths] == [
        ({"name": "Hemp rope"},),
        ({"url": f"{site.base}/p/1", "price": 9},),
        (),
    ]
    assert {results[path].duplicate_of for path in paths[1:]} == {f"{site.base}/rope"}


async def test_a_handler_s_items_stay_if_it_read_what_no_reader_sees(site):
    plugin = trawl.Plugin("shop")

    @plugin.page("/*")
    async def product(visit):
        sku = visit.page.first("h1").attrs["data-sku"]
        visit.emit({"url": visit.page.url, "at": visit.page.final_url, "sku": sku})

    site.pages |= {f"/{n}": f"{CANONICAL}<h1 data-sku={n}>Rope</h1>" for n in (1, 2)}
    site.pages["/2/old"] = redirect("/2")
    results = await results_of(site, ["/1", "/2", "/2/old"], plugins=[plugin])
    assert sorted(item["sku"] for r in results.values() for item in r.items) == ["1", "2"]


async def test_a_resumed_or_retried_job_knows_its_earlier_pages(site):
    options = HTTP | {"job": "job", "extract": ["name=h1"], "retries": 0, "output": "pages.jsonl"}
    failing = site.add("/rope", Reply(CANONICAL + ROPE, 500))
    first, second = site.add("/first", CANONICAL + ROPE), site.add("/second", CANONICAL + ROPE)
    await run([failing, first], options)
    await run([second], options)
    site.add("/rope", CANONICAL + ROPE)
    config = Config.parse(options)
    outputs = Outputs(config.output, config.changed)
    await CrawlRunner(config, retry=(), outputs=outputs).run()
    assert {r["url"]: (r["duplicate_of"], len(r["items"])) for r in lines_in("pages.jsonl")} == {
        first: (None, 1),
        second: (first, 0),
        failing: (first, 0),
    }


async def test_a_replay_names_the_same_originals_and_finds_new_ones_for_a_part(shop):
    options = {"follow": "host", "extract": ["name=h1"]}
    crawled = await duplicates_in(shop, ["/"], job="job", per_host=1, **options)
    assert set(crawled.values()) == {"/a"}
    replay = {"replay": "job", "backend": "local", **options}
    assert await duplicates_in(shop, [], **replay) == crawled
    [copy] = (await results_of(shop, ["/copy"], **replay)).values()
    assert (copy.duplicate_of, copy.items) == (None, ({"name": "Hemp rope"},))


async def test_workers_agree_on_one_original_for_each_page(postgres):
    fleet, pages, hosts = Fleet(postgres.job()), range(20), "abcdef"
    for page, host in itertools.product(pages, hosts):
        body = f'<!doctype html><link rel=canonical href="//z.test/{page}"><h1>{page}</h1>'
        fleet.web.sites[f"http://{host}.test/{page}"] = answer(body=body, seconds=0.05)
    await fleet.submit(list(fleet.web.sites), extract=["page=h1"], ignore_robots=True)
    results = await fleet.work()
    originals = {url: r.items for url, r in results.items() if r.duplicate_of is None}
    assert sorted(int(item["page"]) for [item] in originals.values()) == list(pages)
    for url in results.keys() - originals:
        assert results[url].items == ()
        assert originals[results[url].duplicate_of] == ({"page": url.rpartition("/")[2]},)
    assert sum(map(bool, fleet.shares)) > 1


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("?utm_source=a&UTM_Medium=b&fbclid=c", ""),
        ("?b=%20+x&gclid=1&a&b=2", "?b=%20+x&a&b=2"),
        ("?utm%5Fsource=a#/route?utm_source=b", "#/route?utm_source=b"),
        ("?sort_by=a&f[0]=b&Ref=c", "?Ref=c"),
        *((query, query) for query in ("?", "?a&&b", "?q=utm_source", "?utm_zone=33&source=a")),
    ],
)
def test_only_tracking_and_ignored_parameters_are_dropped(query, kept):
    ignored = ["sort_*", "f[0]", "ref"]
    assert urls.without_tracking(f"http://a.test/{query}", ignored) == f"http://a.test/{kept}"


async def test_links_and_sitemaps_lose_parameters_and_listed_urls_keep_them(site):
    links = ["/a?utm_source=x&id=1", "/a?id=1&ref=top", "/a?id=2"]
    site.add("/", "".join(f'<a href="{link}">Rope</a>' for link in links))
    site.add("/sitemap.xml", Reply(f"{site.base}/b?ref=map&gclid=1", content_type="text/plain"))
    options = {"follow": "host", "sitemap": True, "ignore_param": "ref", "job": "job"}
    results = await results_of(site, ["/?utm_source=x"], **options)
    assert results.keys() == {"/?utm_source=x", "/a?id=1", "/a?id=2", "/b"}
    found = [link.url.removeprefix(site.base) for link in results["/?utm_source=x"].page.links]
    assert found == ["/a?id=1", "/a?id=1", "/a?id=2"]


@pytest.mark.parametrize("name", ["ref=1", "a,b", "?ref", ""])
async def test_a_bad_parameter_name_is_refused(site, name):
    with pytest.raises(trawl.ConfigError, match="ignore_param"):
        await results_of(site, ["/"], ignore_param=[name])


async def test_the_content_hash_is_that_of_the_record_s_text_or_of_a_file(site):
    page = site.add("/a", "<nav>Menu</nav><main><b>Hemp</b>  rope</main><script>1</script>")
    file = site.add("/b", Reply(b"\0\1", content_type="application/zip"))
    dead = site.add("/c", redirect("/c"))
    for select, text in ((None, b"Menu\nHemp rope"), ("main", b"Hemp rope")):
        options = {"output": "out.jsonl", "fields": "url,content_hash", "force": True}
        await run([page, file, dead], HTTP | options | {"select": select})
        assert {r["url"]: r["content_hash"] for r in lines_in("out.jsonl")} == {
            page: hashlib.sha256(text).hexdigest(),
            file: hashlib.sha256(b"\0\1").hexdigest(),
            dead: None,
        }
