from pathlib import Path
from urllib.parse import urlsplit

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
    for told in ("plan for 250k such", "example prices", "1 billed call", "owned&lt;/script"):
        assert told in html
    for kept_out in ("<script", "private", api.token):
        assert kept_out not in html

    before = files_here()
    for flags, complaint in (
        (("-o", job), "is not a report"),
        (("--prices", "urls.txt"), "not TOML"),
    ):
        ended = await trawl("report", job, *flags)
        assert (ended.status, complaint in ended.stderr) == (2, True)
    assert files_here() == before


async def test_a_shared_job_is_shown_without_its_password(site, postgres):
    secret = postgres.job("watched")
    password = urlsplit(secret).password
    job = secret.replace(f":{password}", "")
    write_list([site.add("/", "Hello"), site.add("/broken", Reply("No", 500))])
    flags = ("--backend", "http", "--retries", 0, "--log-format", "json")
    crawl = await trawl("crawl", "urls.txt", "--job", secret, *flags)
    assert f"trawl retry '{job}'" in crawl.stderr
    shown = (await trawl("status", secret)).stdout.decode()
    assert shown.startswith(f"{job}: finished, 2 of 2 URLs done")
    await trawl("report", secret)
    html = Path("watched.report.html").read_text()
    assert f"{site.base}/broken" in html
    assert "postgresql" not in html
    assert password not in crawl.stderr + shown + html
