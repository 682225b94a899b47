"""What every model must do. A family is tested here by being registered.

The densities themselves are compared with independent values in each family's own tests.
"""

import dataclasses
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

import rtstan
from rtstan.engine import sampling
from rtstan.engine.compiler import memory_patterns, programs
from rtstan.engine.pilot import subject_likelihood
from rtstan.families import MODEL_NAMES
from rtstan.models.cyclic import hierarchy as cyclic_hierarchy

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")

FAMILIES = [getattr(rtstan, name) for name in MODEL_NAMES.values()]
NONDECISION = 0.2
TINY = {"seed": 1, "chains": 2, "draws": 20, "warmup": 60}
LEARNED = {"contaminants": "two-stage"}
CASES = {
    "plain": {},
    "no contaminants": {"contaminants": None},
    "uniform": {"contaminants": "uniform", "deadline": 1.5},
    "learned lapses": LEARNED,
    "learned lapses, go/no-go": LEARNED | {"deadline": 0.9, "nogo": 1},
    "learned lapses, truncated": LEARNED | {"truncated": (0.3, 0.8)},
    "simple": {"n": 1},
    "no right response of two": {"right": None},
    "three choices": {"n": 3, "right": 1},
    "no right response": {"n": 3, "right": None},
    "deadline": {"deadline": 0.6},
    "deadline, no contaminants": {"contaminants": None, "deadline": 0.6},
    "truncated": {"truncated": (0.3, 0.8)},
    "truncated, uniform": {"contaminants": "uniform", "truncated": (0.3, 0.8), "deadline": 1.0},
    "truncated below": {"truncated": (0.35, np.inf)},
    "truncated, deadline": {"truncated": (0.3, 0.6), "deadline": 0.75},
    "truncated past the deadline": {"truncated": (0.3, 2), "deadline": 0.6},
    "truncated below, deadline": {"truncated": (0.35, np.inf), "deadline": 0.6},
    "go trial": {"deadline": 0.7, "nogo": 1},
    "no-go trial": {"deadline": 3.0, "nogo": 0},
    "no-go, three, truncated": {"n": 3, "deadline": 0.7, "nogo": 0, "truncated": (0.3, np.inf)},
}
# With no contaminants, a range's probability underflows or is the difference of two equal numbers.
# Each has the mean and sd of decision time, the bounds, and where all of the range's density lies.
EXTREME = {
    "the upper edge is long past": (0.1, 0.01, (0.2, 30), (0.2, 1)),
    "the lower edge is long past": (0.02, 0.001, (1.0, 30), (1.0, 30)),
    "the upper edge is far too early": (3, 0.2, (0.21, 0.3), (0.28, 0.3)),
}
# The cases for a model that has some of its family's variabilities, and not all or none.
FEWER_CASES = ["no contaminants", "truncated, deadline", "go trial"]


@dataclasses.dataclass(frozen=True)
class Variant:
    """A family with some of its variabilities fixed at zero."""

    model: type
    off: tuple[str, ...]

    @classmethod
    def all_of(cls, model):
        """From that with every variability, to that with none."""
        names = [p.name for p in model.family.parameters if p.is_variability]
        sizes = range(len(names) + 1)
        return [cls(model, off) for n in sizes for off in itertools.combinations(names, n)]

    @property
    def family(self):
        return self.model.family

    @property
    def table(self):
        return [p for p in self.family.parameters if p.name not in self.off]

    def __call__(self, **arguments):
        return self.model(**dict.fromkeys(self.off, 0) | arguments)

    def __str__(self):
        return " without ".join([self.model.__name__, *self.off])


VARIANTS = [variant for model in FAMILIES for variant in Variant.all_of(model)]
ALL_OR_NONE = [Variant.all_of(model)[end] for model in FAMILIES for end in (0, -1)]
FAMILY_CASES = [
    pytest.param(model, case, id=f"{model}, {name}")
    for model in VARIANTS
    for name, case in CASES.items()
    if model.family.n_responses in (None, case.get("n", 2))
    and (model in ALL_OR_NONE or name in FEWER_CASES)
]
each_variant = pytest.mark.parametrize("model", ALL_OR_NONE, ids=str)


def at_known_values(model, trials, contaminants="default", mean=0.35, sd=0.2):
    """The model on these trials, and one draw: unequal accumulators, and many contaminants."""
    n = len(trials.accumulators)
    table = model.table
    formulas = {p.name: "0 + accumulator" if p.per_accumulator and n > 1 else "1" for p in table}
    if scale := next((p.name for p in table if p.sets_scale), None):
        formulas |= {"start_range": "1", scale: "accumulator" if n > 1 else 1.0}
    structure = model(**formulas, contaminants=contaminants).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    slower = np.array([1, 1.6, 2.5][:n])
    values = model.family.start(mean * slower, sd * slower**2)
    values |= {"nondecision": np.array([NONDECISION]), "nondecision_range": np.array([0.3 * mean])}
    values |= {p.name: np.array([0.42]) for p in table if p.toward == "upper"}
    values |= {scale: np.array([1.1, 0.9])}
    for parameter in structure.parameters.values():
        columns = structure.design.columns[parameter.name]
        linear = parameter.link.forward(values[parameter.name])
        draws["theta"][..., columns] = linear[: columns.stop - columns.start]
    draws["share"][:] = [0.1, 0.15, 0.05][: draws["share"].shape[2]]
    draws["lapse"][:] = [6.6, 0.5][: draws["lapse"].shape[2]]
    draws["beta"][:, -1] = 0.8
    return structure, draws


def outcome_probabilities(bare_trials, model, edges=None, contaminants="default", at=(), **design):
    """Stan's probability of each response in each RT bin, and of none; the bins; the model."""
    lower, upper = design.get("truncated") or (0, np.inf)
    if edges is None:
        early, late = np.geomspace(1e-4, NONDECISION, 12), np.geomspace(1e-4, 1e4, 80)
        edges = np.r_[early, NONDECISION + late]
    edges = np.unique(np.clip(edges, lower, min(upper, design.get("deadline", np.inf))))
    nodes, weights = np.polynomial.legendre.leggauss(10)
    half = np.diff(edges)[:, None] / 2
    rt = (edges[:-1, None] + half * (nodes + 1)).ravel()
    n = design.get("n", 2)
    omits = "deadline" in design and upper == np.inf  # as in the reader, which refuses the others
    seen = [k for k in range(n) if k != design.get("nogo")]
    response = np.r_[np.repeat(seen, len(rt)), [-1] * omits].astype(int)
    trials = bare_trials(np.r_[np.tile(rt, len(seen)), [np.nan] * omits], response, **design)
    structure, draws = at_known_values(model, trials, contaminants, *at)
    likelihood = np.exp(structure.log_likelihood(draws, trials)[0])
    bins = np.zeros((n, len(half)))
    bins[seen] = (likelihood[response >= 0].reshape(len(seen), -1, 10) * half * weights).sum(axis=2)
    return np.r_[bins.ravel(), likelihood[response < 0].sum()], edges, structure, draws


def assert_gradient_is_right(structure, draws):
    theta = structure.to_theta(draws)
    steps = 1e-6 * np.eye(theta.shape[2])[:, None]
    with structure.likelihood(structure.trials).piloting() as program:
        value, gradient = subject_likelihood(program)(
            theta + np.concatenate([0 * steps[:1], steps, -steps])
        )
    up, down = np.split(value[1:], 2)
    assert np.abs(gradient[0]).max() > 0.1
    assert gradient[0] == pytest.approx(((up - down) / 2e-6).T, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("model", "case"), FAMILY_CASES)
def test_outcomes_sum_to_one_and_the_simulator_agrees(model, case, bare_trials):
    probability, edges, structure, draws = outcome_probabilities(bare_trials, model, **case)
    assert probability.sum() == pytest.approx(1, abs=2e-5)

    copies = 300_000 // len(structure.trials)
    repeated = {name: values.repeat(copies, axis=0) for name, values in draws.items()}
    simulated = structure.simulate(repeated, structure.trials, np.random.default_rng(1))
    response, n_bins = simulated.response.ravel().astype(int), len(edges) - 1
    place = np.searchsorted(edges[1:-1], simulated.rt.ravel())
    outcome = np.where(response < 0, len(probability) - 1, response * n_bins + place)
    counts = np.bincount(outcome, minlength=len(probability))
    expected = probability * counts.sum()
    common = expected > 10
    assert counts[expected == 0].sum() == 0
    chi_square = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(chi_square, common.sum()) > 1e-4


@each_variant
@settings(max_examples=15)
@given(mean=st.floats(0.08, 2), variation=st.floats(0.15, 1), deadline=st.floats(0.4, 4))
def test_go_no_go_sums_to_one_at_any_speed(bare_trials, model, mean, variation, deadline):
    probability, *_ = outcome_probabilities(
        bare_trials, model, at=(mean, variation * mean), deadline=deadline, nogo=1
    )
    assert probability.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("model", "case"), FAMILY_CASES)
def test_gradients_match_finite_differences(model, case, bare_trials):
    design = {name: value for name, value in case.items() if name != "contaminants"}
    seen = [k for k in range(case.get("n", 2)) if k != case.get("nogo")]
    omits = "deadline" in case and case.get("truncated", (0, np.inf))[1] == np.inf
    rt = np.r_[np.tile([0.36, 0.45, 0.58], len(seen)), [np.nan] * omits]
    response = np.r_[np.repeat(seen, 3), [-1] * omits].astype(int)
    trials = bare_trials(rt, response, **design)
    assert_gradient_is_right(*at_known_values(model, trials, case.get("contaminants", "default")))


@each_variant
@pytest.mark.parametrize("name", EXTREME)
def test_a_truncated_density_stays_exact_where_its_range_underflows(model, name, bare_trials):
    mean, sd, bounds, span = EXTREME[name]
    if model.model is rtstan.LBA and mean > 1:  # whose log would leave no digits for the density
        bounds, span = (0.21, 0.6), (0.55, 0.6)
    steps = np.geomspace(1e-6, span[1] - span[0], 120 if model.off else 16)
    edges = np.r_[span[0], span[0] + steps, span[1] - steps, span[1]]
    probability, *_ = outcome_probabilities(
        bare_trials, model, edges, contaminants=None, at=(mean, sd), truncated=bounds
    )
    assert probability.sum() == pytest.approx(1, abs=1e-3)
    trials = bare_trials([np.mean(span)] * 2, [0, 1], truncated=bounds)
    assert_gradient_is_right(*at_known_values(model, trials, None, mean, sd))


@each_variant
@pytest.mark.parametrize("bounds", [None, (0.05, 0.19)])
def test_without_contaminants_nothing_comes_before_the_nondecision_time(model, bounds, bare_trials):
    trials = bare_trials([0.1, 0.18], [0, 1], truncated=bounds)
    structure, draws = at_known_values(model, trials, None, 0.3, 1e6)
    assert (structure.log_likelihood(draws, trials) == -np.inf).all()


@pytest.mark.parametrize("model", FAMILIES)
def test_a_fixed_parameter_has_the_likelihood_of_an_estimate_at_that_value(model, bare_trials):
    trials = bare_trials([0.15, 0.4, 0.5, np.nan], [0, 0, 1, -1], deadline=0.7)
    trials = dataclasses.replace(trials, unit="ms")
    table = [parameter for parameter in model.family.parameters if not parameter.sets_scale]
    formulas = {parameter.name: "1" for parameter in model.family.parameters}
    values = model.family.start(np.array([0.3]), np.array([0.2])) | {"nondecision": np.array([0.2])}
    values["nondecision_range"] = np.array([0.1])
    linear = np.array([p.link.forward(values[p.name])[0] for p in table])
    free = model(**formulas).bind(trials)
    draws = free.prior_draws(1, np.random.default_rng(0)) | {"theta": linear[None, None]}
    expected = free.log_likelihood(draws, trials)
    simulated = free.simulate(draws, trials, np.random.default_rng(1)).rt
    for k, parameter in enumerate(table):
        value = values[parameter.name][0] * (1000 if parameter.unit == "time" else 1)
        fixed = model(**formulas | {parameter.name: value}).bind(trials)
        fewer = draws | {"theta": np.delete(linear, k)[None, None]}
        assert not any(f"{parameter.name}:" in name for name in fixed.priors)
        np.testing.assert_allclose(fixed.log_likelihood(fewer, trials), expected, atol=1e-6)
        found = fixed.simulate(fewer, trials, np.random.default_rng(1)).rt
        np.testing.assert_allclose(found, simulated, rtol=1e-6)


@pytest.mark.parametrize("program", MODEL_NAMES)
def test_only_small_variables_lose_struct_of_arrays_storage(program):
    small = r"(beta|sd|(subject|second)_(correlation|factor))(_raw|_on_prior_scale)?"
    small += "|item_z|shift_given_beta"
    functions = "(effect|subject)_precision|effect_factor|above_chance|coefficients_log_prior"
    inlined = rf"inline_(effects_log_density_inline_)?({functions})_\w+"
    lines = memory_patterns(program).splitlines()
    names = [line.split()[-2] for line in lines if line.endswith(": AoS")]
    assert any(line.endswith(" value: SoA") for line in lines)
    assert [n for n in names if not re.fullmatch(f"({small}|{inlined}):", n)] == []


def test_each_family_has_its_program():
    assert set(MODEL_NAMES) <= set(programs())


def choices(small_trials):
    """Two subjects, under a deadline that no trial reached."""
    table = small_trials.table.groupby("subject").head(60).head(120)
    columns = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
    return rtstan.read_trials(table, deadline=4, **columns)


def plausible_cyclic_population(*arguments, draw=cyclic_hierarchy.draw_population):
    """Under the paper's own prior most RTs are below a microsecond, and cannot be fitted."""
    values = dict.fromkeys(cyclic_hierarchy.SCALES, 0.1) | {"mu": 2.5, "delta": 0.3, "mu_phi": 8.8}
    return {name: np.full_like(x, values.get(name, 0)) for name, x in draw(*arguments).items()}


# The models that are not families, each with what makes its trials from `small_trials`.
OTHERS = {
    "CyclicRace": (
        rtstan.CyclicRace(
            "emphasis",
            periods=[4],
            knots=0,
            priors={"log a": "normal(1.86, 0.04)", "log b": "normal(-0.8, 0.3)"},
        ),
        choices,
    ),
    "Decomposition": (rtstan.Decomposition(), choices),
}
MODELS = {model.__name__: (model(), choices) for model in FAMILIES} | OTHERS


@pytest.mark.parametrize("name", MODELS)
def test_a_tiny_fit_saves_loads_predicts_and_scores(name, small_trials, tmp_path):
    model, make_trials = MODELS[name]
    fit = model.fit(make_trials(small_trials), **TINY)
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert loaded.model == model
    assert_frame_equal(loaded.estimates(), fit.estimates())
    assert_frame_equal(loaded.predict(draws=5), fit.predict(draws=5))
    assert loaded.unconstrained.equals(fit.unconstrained)
    assert loaded.unconstrained.sizes["draw"] == fit.posterior.sizes["draw"]
    assert loaded.whitening.equals(fit.whitening)
    assert loaded.coverage(by=[])["coverage"].item() == pytest.approx(0.9, abs=0.08)
    assert np.isfinite(fit.loo().elpd)
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)


@pytest.mark.parametrize("name", MODELS)
def test_calibration_runs_under_a_deadline_that_no_trial_reached(name, small_trials, monkeypatch):
    monkeypatch.setattr(cyclic_hierarchy, "draw_population", plausible_cyclic_population)
    monkeypatch.setattr(sampling, "MOST_DRAWS", 1)  # whether the fits converge is not in question
    monkeypatch.setattr(sampling, "ACCEPTANCE", sampling.ACCEPTANCE[:1] * 2)
    model, make_trials = MODELS[name]
    with ThreadPoolExecutor(2) as threads:  # other processes would not see those limits
        options = TINY | {"draws": 200, "executor": threads}
        study = rtstan.calibrate(model, make_trials(small_trials), replications=2, **options)
    assert study.n_failed == 0
    assert len(study.runs) == 2
