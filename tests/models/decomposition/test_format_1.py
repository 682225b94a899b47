"""Format 1 fits whose model differs from today's. tests/test_migration.py has their numbers.

"late" and "cut" are simulated RTs from which the release's reader dropped those past the deadline,
with omissions and without.
"""

from pathlib import Path

import numpy as np
import pytest

import rtstan

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")

SAVED = Path(__file__).parents[2] / "saved"


def test_a_deadline_with_no_omissions_still_has_no_omission_share():
    fit = rtstan.load(SAVED / "decomposition-exact-format1.nc")
    assert fit.structure.contaminants.shares == ["outlier_share"]
    assert "omission_share" in fit.model.bind(fit.trials).contaminants.shares


@pytest.mark.parametrize(
    ("name", "omitted", "mean", "sd"),
    [("late", 0.0702, 0.4482, 0.1070), ("cut", 0, 0.4511, 0.1080)],
)
def test_predictions_leave_out_late_rts_as_the_release_s_did(name, omitted, mean, sd):
    """The expected values are from 4,000 replicates by the release."""
    fit = rtstan.load(SAVED / f"decomposition-{name}-format1.nc")
    rt = fit.simulate(draws=2000, seed=0).rt
    assert not (rt > fit.trials.deadline).any()
    found = np.isnan(rt).mean(), np.nanmean(rt), np.nanstd(rt)
    assert found == pytest.approx((omitted, mean, sd), abs=0.002)
