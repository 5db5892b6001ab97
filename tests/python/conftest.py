"""A bundle holds only some of the models, so a test says which it needs beyond those of ocr.yaml,
which runs on either family."""

import pytest

from bench.paths import has_models


def pytest_configure(config):
    config.addinivalue_line("markers", "models(*families): skip unless these models are here")
    config.addinivalue_line("markers", "whole_gpu: no other process may use the GPU meanwhile")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("models"):
        if not has_models(*marker.args):
            pytest.skip(f"it needs the models {' and '.join(marker.args)}")
