import json

from tests.report.making import on_both_databases, record
from tests.report.test_report import html_of
from tests.report.test_status import shown
from trawl import Outcome, Page, PageWarning, Reason


def page(status, *kinds):
    warnings = tuple(PageWarning(kind, "Why.") for kind in kinds)
    return Page(url="http://a.test/", status=status, warnings=warnings)


@on_both_databases
async def test_pages_are_counted_by_kind_until_they_are_retried(job, capsys):
    ok, failed = {"outcome": Outcome.OK}, {"outcome": Outcome.FAILED, "reason": Reason.INCOMPLETE}
    endings = [
        ok | {"page": page(200)},
        ok | {"page": page(404)},
        ok | {"page": page(410)},
        ok | {"page": page(200, "limit", "limit", "open_call")},
        failed | {"page": page(404, "limit", "missing_script")},
    ]
    await record(job, {f"http://a.test/{n}": ending for n, ending in enumerate(endings)})
    text = await shown(job, capsys)
    assert "ok         4  (2 not found" in text
    assert "warnings   2 limit, 1 missing_script, 1 open_call" in text
    assert "<b>2 pages</b> · <code>limit</code>" in await html_of(job)
    await job.retry([Reason.INCOMPLETE])
    status = json.loads(await shown(job, capsys, as_json=True))
    assert (status["warnings"], status["not_found"]) == ({"limit": 1, "open_call": 1}, 2)
