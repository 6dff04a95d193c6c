"""A few of the rebuilt bug reports: those that need a model. The benchmark runs them all."""

import pytest

from benchmarks.real_faults.cases import HERE, Case
from tests.audit.conftest import warned

CAUGHT = {
    "09-label-off-by-one": ("suspect-expected", 0.725),
    "15-max-tokens": ("truncated", 31 / 34),
    "16-stop-sequence": ("truncated", 25 / 26),
    "21-empty-dropped": ("survivorship", 0.725),
    "23-judge-position": ("judge-biased", 0.475),
    "35-incorrect-has-correct": ("lenient-metric", 0.55),
    "36-aliases-joined": ("odd-expected", 0.85),
    "40-judge-inverted": ("judge-biased", 0.85),
}


@pytest.mark.parametrize("name", CAUGHT)
def test_the_one_warning_gives_the_true_figure(name):
    (found,) = warned(Case(HERE / "reports" / name).findings("faulty"))
    assert (found["code"], found["effect"]["corrected"]) == pytest.approx(CAUGHT[name], abs=0.01)
