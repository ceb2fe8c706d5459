"""Programs that were written or drawn without regard to what softhier supports."""

import pytest
import random_python
from textbook import EXAMPLES

import softhier
from softhier.errors import UnsupportedError

from python_cases import assert_same_as_python

REFUSED = {
    "maze_distances": "changing a list",
    "convex_hull_area": "changing a list",
    "matrix_exponential": "known when compiling",
    "polynomial_fit": "np.linalg.lstsq",
    "principal_components": "np.linalg.eigh",
}
# These unroll into hundreds of kernels, and take a minute or more.
LONG = {"merge_sort", "longest_increasing_subsequence", "look_up_all"}


@pytest.mark.parametrize("name", REFUSED)
def test_textbook_programs_that_are_refused(name):
    with pytest.raises(UnsupportedError, match=rf"\.py:\d+: .*{REFUSED[name]}"):
        softhier.to_sdfg(EXAMPLES[name][0], *EXAMPLES[name][1])


@pytest.mark.sampled
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in {*REFUSED, *LONG}])
def test_textbook_programs(name):
    function, arguments = EXAMPLES[name]
    assert_same_as_python(function, *arguments, slack=2000)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(64))
def test_random_functions(seed, tmp_path):
    random_python.check(seed, tmp_path)
