"""The simulator against whole kernels that ran on the real SoftHier."""

import pytest

from real.records import CALIBRATION, read_runs


@pytest.fixture(scope="module")
def products_on_narrow_links():
    return [run for run in read_runs(CALIBRATION) if run.machine == "softhier-noc512"]


def test_schedules_of_one_product_are_in_their_real_order_of_merit(products_on_narrow_links):
    runs = sorted(products_on_narrow_links, key=lambda run: run.cycles)
    assert len(runs) == 5
    assert [run.predicted for run in runs] == sorted(run.predicted for run in runs)
    assert max(abs(run.error()) for run in runs) <= 0.04
