import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtstan
from rtstan.checks.contrasts import contrast
from rtstan.structure import Quantities


def grid(seed=0):
    """Draws by subject (the population, p1, p2) by cue by load, and the same as quantities."""
    cube = np.random.default_rng(seed).lognormal(size=(200, 3, 2, 3))
    levels = {"subject": [None, "p1", "p2"], "cue": ["valid", "invalid"], "load": [1.0, 2.0, 4.0]}
    index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    rows = index.to_frame(index=False).astype(object).assign(parameter="rate", unit="evidence/s")
    return cube, Quantities(rows, cube.reshape(200, -1))


def without(quantities, query):
    kept = ~quantities.rows.eval(query, engine="python").to_numpy()
    return Quantities(quantities.rows[kept].reset_index(drop=True), quantities.values[:, kept])


def assert_summarises(table, difference, ratio, level=0.9):
    assert list(table["measure"]) == ["difference", "ratio"]
    for (_, row), values, null in zip(table.iterrows(), (difference, ratio), (0, 1), strict=True):
        greater = np.mean(values > null)
        bounds = np.quantile(values, [0.5 - level / 2, 0.5 + level / 2])
        assert list(row[["mean", "lower", "upper", "p_greater", "p_direction"]]) == pytest.approx(
            [values.mean(), *bounds, greater, max(greater, 1 - greater)]
        )


@given(st.integers(0, 999), st.floats(0.5, 0.99))
def test_a_contrast_at_one_value(seed, level):
    cube, quantities = grid(seed)
    table = contrast(quantities, "rate", {"cue": ("invalid", "valid")}, {"load": 2}, level=level)
    a, b = cube[:, 0, 1, 1], cube[:, 0, 0, 1]
    assert_summarises(table, a - b, a / b, level)
    assert set(table["contrast"]) == {"cue: invalid vs valid"}


def test_every_pair_at_every_other_value():
    cube, quantities = grid()
    table = contrast(quantities, "rate", "load", subjects=True)
    assert len(table) == 3 * 2 * 3 * 2
    own = table.query("subject == 'p2' and cue == 'valid' and contrast == 'load: 1 vs 4'")
    a, b = cube[:, 2, 0, 0], cube[:, 2, 0, 2]
    assert_summarises(own, a - b, a / b)


def test_averages_are_taken_first_and_only_over_shared_cells():
    cube, quantities = grid()
    a, b = cube[:, 0].mean(axis=2).T
    assert_summarises(contrast(quantities, "rate", "cue", average=True), a - b, a / b)
    table = contrast(
        without(quantities, "cue == 'valid' and load == 4"), "rate", "cue", None, "load"
    )
    a, b = cube[:, 0, :, :2].mean(axis=2).T
    assert_summarises(table, a - b, a / b)
    assert set(table["n_averaged"]) == {2}


def test_a_difference_of_differences():
    cube, quantities = grid()
    table = contrast(quantities, "rate", {"cue": ("valid", "invalid"), "load": (4, 1)})
    (a, b), (c, d) = cube[:, 0, :, 2].T, cube[:, 0, :, 0].T
    assert_summarises(table, (a - b) - (c - d), (a / b) / (c / d))


def test_an_effect_that_the_model_rules_out_has_no_direction():
    cube, quantities = grid()
    additive = (cube[..., :1] * cube[..., :1, :]).reshape(200, -1)
    between = {"cue": None, "load": (1, 2)}
    table = contrast(Quantities(quantities.rows, additive), "rate", between)
    assert list(table.iloc[1][["lower", "upper"]]) == [1, 1]
    assert list(table["p_direction"].isna()) == [False, True]


def test_groups_are_compared_in_the_population_only():
    cube, quantities = grid()
    groups = "(subject == 'p1' and cue == 'valid') or (subject == 'p2' and cue == 'invalid')"
    quantities = without(quantities, groups)
    a, b = cube[:, 0, :, 0].T
    assert_summarises(contrast(quantities, "rate", "cue", {"load": 1}), a - b, a / b)
    with pytest.raises(rtstan.InputError, match="No subject has every compared level"):
        contrast(quantities, "rate", "cue", subjects=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("rat", "cue"), "Did you mean 'rate'"),
        (("rate", "group"), "does not depend on 'group'. Choose from 'cue', 'load'"),
        (("rate", {"load": (1, 3)}), "no estimate at load = 3. Choose from 1, 2, 4"),
        (("rate", {"cue": "valid"}), "two different levels"),
        (("rate", {"cue": {"valid", "invalid"}}), "in order"),
        (("rate", "cue", {"cue": "valid"}), "is what is compared"),
        (("rate", "cue", None, "lode"), "Did you mean 'load'"),
        (("rate", []), "Name a predictor"),
    ],
)
def test_mistakes_are_answered_with_the_valid_names(arguments, words):
    with pytest.raises(rtstan.InputError, match=words):
        contrast(grid()[1], *arguments)


def test_a_fit_finds_the_simulated_effect(small_fit):
    table = small_fit.contrast("threshold", {"emphasis": ("speed", "accuracy")}, level=0.99)
    ratio = table.set_index("measure").loc["ratio"]
    coefficient = small_fit.posterior["beta"].sel(coefficient="threshold: emphasis[speed]")
    assert ratio["lower"] < 0.85 / 1.2 < ratio["upper"]
    assert ratio["mean"] == pytest.approx(float(np.exp(2 * coefficient).mean()))  # coded ±1
    assert ratio["p_greater"] == pytest.approx(float((coefficient > 0).mean()))
    assert small_fit.contrast("rate", {"match": (True, False)})["lower"][0] > 0


def test_an_identity_link_has_no_ratio_even_where_every_draw_is_positive(small_fixed_fit):
    posterior = small_fixed_fit.posterior
    shifted = posterior.assign(
        beta=posterior["beta"] + 5 * (posterior["coefficient"] == "meanlog: Intercept")
    )
    coefficient = posterior["beta"].sel(coefficient="meanlog: emphasis[speed]")
    for fit in small_fixed_fit, dataclasses.replace(small_fixed_fit, posterior=shifted):
        table = fit.contrast("meanlog", {"emphasis": ("speed", "accuracy")}, average=True)
        assert list(table["measure"]) == ["difference"]
        assert table["mean"][0] == pytest.approx(2 * float(coefficient.mean()))  # coded ±1


def test_a_fixed_parameter_has_no_contrast(small_fixed_fit):
    with pytest.raises(rtstan.InputError, match=r"nondecision was fixed at 0\.2 s"):
        small_fixed_fit.contrast("nondecision", "emphasis")
