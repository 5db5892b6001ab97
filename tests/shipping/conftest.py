"""These tests use Tarn from outside, as it is shipped. `./dev trial` runs their long forms."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long forms too")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("./dev trial runs this")


@pytest.fixture(scope="session")
def long(request):
    return request.config.getoption("long")
