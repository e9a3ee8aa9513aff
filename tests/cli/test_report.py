from pathlib import Path

from tests.cli.running import files_here, trawl, write_list
from trawl.testing._server import Reply


async def test_a_report_replaces_only_a_report(site, api):
    hostile = site.add("/broken", Reply("<title></title><script>owned</script></title>", 500))
    write_list([site.add("/", "Hello"), f"{hostile}?<b>'", "<script>owned</script>"])
    Path("private").mkdir()
    job = "private/shop.trawl"
    await trawl("crawl", "urls.txt", "--job", job, "--retries", 0)
    Path("shop.report.html").write_bytes((await trawl("report", job, "-o", "-")).stdout)

    ended = await trawl("report", job, "--pages-per-day", "250k")
    assert (ended.status, ended.stderr) == (0, "Wrote shop.report.html.\n")
    html = Path("shop.report.html").read_text()
    for told in ("plan for 250k such", "example prices", "1 billed call", "&lt;script&gt;owned"):
        assert told in html
    for kept_out in ("<script", "private", api.token):
        assert kept_out not in html

    before = files_here()
    for flags, complaint in (
        (("-o", job), "is no report"),
        (("--prices", "urls.txt"), "not TOML"),
        (("--pages-per-day", "1.000"), "--pages-per-day must be unambiguous"),
    ):
        ended = await trawl("report", job, *flags)
        assert (ended.status, complaint in ended.stderr) == (2, True)
    assert files_here() == before
