import pytest

from tests.chaos import FAULTS, run_chaos


@pytest.mark.slow
async def test_every_url_ends_with_one_right_record_whatever_dies():
    report = await run_chaos(pages=200, faults=len(FAULTS) + 2, seed=1)
    assert report.problems == []
    assert report.right == 200
    assert set(report.faults) == set(FAULTS)
