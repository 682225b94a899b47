import re
from pathlib import Path

import numpy as np
import pytest

import rtstan
from rtstan.checks import arviz_tree

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_manual_s_recipe_works_with_the_installed_arviz(small_fit):
    [recipe] = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    names = {"fit": small_fit}
    exec(recipe, names)
    assert "threshold: emphasis[speed]" in " ".join(names["summary"].index)
    loo, ours = names["loo"], small_fit.loo()
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert elpd == pytest.approx(ours.elpd, abs=1.5)  # from a quarter of the draws
    predicted = names["data"].posterior_predictive["rt"]
    assert float(predicted.median()) == pytest.approx(np.median(small_fit.trials.rt), rel=0.03)


def test_a_table_too_large_for_memory_is_refused(small_fit, monkeypatch):
    monkeypatch.setattr(arviz_tree, "MOST_VALUES", 1000)
    with pytest.raises(rtstan.InputError, match="thin="):
        small_fit.to_arviz(predictions=True)
    assert "log_likelihood" not in small_fit.to_arviz()
