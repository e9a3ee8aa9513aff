import pytest

from tests.service.serving import serving


@pytest.fixture(scope="session")
def service(installed_trawl, tmp_path_factory):
    """One that needs no browser."""
    folder = tmp_path_factory.mktemp("service")
    with serving(installed_trawl, folder, "--allow-private", "--backend", "http") as served:
        yield served


@pytest.fixture(scope="module")
def browser_service(installed_trawl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with serving(installed_trawl, folder, "--allow-private", "--concurrency", "1") as served:
        yield served
