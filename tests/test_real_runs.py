"""The simulator against whole kernels that ran on the real SoftHier."""

import statistics

import pytest

from real.drawing import PRODUCT
from real.records import CALIBRATION, FRESH, SHORT_CYCLES, read_runs

MISSES = {1071: 0.18}  # by seed; docs/real-softhier.md describes it


@pytest.fixture(scope="module")
def products_on_narrow_links():
    return [run for run in read_runs(CALIBRATION) if run.machine == "softhier-noc512"]


def test_schedules_of_one_product_are_in_their_real_order_of_merit(products_on_narrow_links):
    runs = sorted(products_on_narrow_links, key=lambda run: run.cycles)
    assert len(runs) == 5
    assert [run.predicted for run in runs] == sorted(run.predicted for run in runs)
    assert max(abs(run.error()) for run in runs) <= 0.04


@pytest.mark.sampled
@pytest.mark.parametrize("run", read_runs(FRESH), ids=lambda run: str(run.seed))
def test_a_fresh_run_is_predicted(run):
    most = MISSES.get(run.seed, 0.15)
    assert abs(run.predicted - run.cycles) <= (most * run.cycles if run.cycles > SHORT_CYCLES else 350)


@pytest.mark.thorough
@pytest.mark.parametrize("are_products", [True, False])
def test_the_median_error_is_at_most_three_percent(are_products):
    errors = [abs(run.error()) for run in read_runs(FRESH) if (run.kind == PRODUCT) == are_products]
    assert statistics.median(errors) <= 0.03


def test_the_fresh_runs_were_not_calibrated_on():
    assert not {run.seed for run in read_runs(FRESH)} & {run.seed for run in read_runs(CALIBRATION)}
