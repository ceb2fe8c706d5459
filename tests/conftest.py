import collections

import dace
import pytest

pytest.register_assert_rewrite("helpers", "irregular")


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="write the files in tests/golden anew")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    earlier = collections.Counter()
    for item in items:
        if item.get_closest_marker("sampled"):
            if earlier[item.function] % 12:
                item.add_marker("thorough")
            earlier[item.function] += 1


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    """DaCe writes into the working directory when a graph is invalid, and hides a matcher's crash by default."""
    monkeypatch.chdir(tmp_path)
    with dace.config.set_temporary("optimizer", "match_exception", value=True):
        yield
