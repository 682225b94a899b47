"""Validate the Bayes factors of terms, reliability and correlations. All data are simulated.

    python benchmarks/validate_effects.py [STEP...]

The step `retest` needs simulated/race_retest.csv in RTSTAN_DATA.
"""

import itertools
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import simulators
from scipy import stats
from scipy.special import logsumexp
from validating import check, run_steps

import rtstan
from rtstan.checks.density import Density

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
EFFECT_PRIOR = stats.t(4, scale=0.5)  # the defaults for a threshold's coefficients
SUBJECT_SD_PRIOR = stats.halfnorm(scale=0.3)


def fitted(model: rtstan.Race, table: pd.DataFrame, seed: int = 1, **options: int) -> rtstan.Fit:
    trials = rtstan.read_trials(table, **COLUMNS, truncated=False, unit="s")
    return model.fit(trials, seed=seed, progress=False, **({"chains": 2, "draws": 1000} | options))


def normal_hierarchy(
    n: int, size: int, spread: float, distance: float, rng: np.random.Generator
) -> tuple[float, Density]:
    """y_j ~ N(beta + u_j, 0.03^2), with `size` coefficients and one sd of u, which is integrated
    over on a grid: the exact log density of beta at zero, and a `Density` from 2,000 draws."""
    noise, prior, sds = 0.03**2, 0.3**2, np.geomspace(1e-4, 1.5, 1500)
    y = rng.normal(0, np.sqrt(noise + spread**2), (n, size))
    y -= y.mean(axis=0)
    mean = np.eye(size)[0] * distance * np.sqrt((noise + spread**2) / n)
    variance = sds**2 + noise
    log_p = np.log(sds) + SUBJECT_SD_PRIOR.logpdf(sds) - (y**2).sum() / variance / 2
    log_p -= (n - 1) * size * np.log(variance) / 2
    log_p += stats.norm.logpdf(mean, 0, np.sqrt(variance / n + prior)[:, None]).sum(axis=1)
    log_p -= logsumexp(log_p)
    given_sd = 1 / (n / variance + 1 / prior)[:, None]
    centre = given_sd * n / variance[:, None] * mean
    exact = logsumexp(log_p + stats.norm.logpdf(0, centre, np.sqrt(given_sd)).sum(axis=1))

    k = rng.choice(len(sds), 2000, p=np.exp(log_p))
    beta, of_u = rng.normal(centre[k], np.sqrt(given_sd[k])), sds[k, None] ** 2
    kept = of_u / (of_u + noise)
    subjects = rng.normal(beta + kept * (mean - beta), np.sqrt(kept * noise / n))
    given_all = 1 / (n / of_u + 1 / prior)
    return exact, Density(given_all * n / of_u * subjects, given_all[..., None] * np.eye(size))


def exact() -> None:
    """The density at zero, against a normal hierarchy's."""
    rng, rows = np.random.default_rng(1), []
    cases = itertools.product([3, 14, 100], [1, 2, 5, 12], [0, 0.1], [0, 1, 2, 3, 4, 6], range(5))
    for n, size, spread, distance, _ in cases:
        truth, density = normal_hierarchy(n, size, spread, distance, rng)
        if found := density.at(np.zeros(size)):
            rows.append({"size": size, "miss": found.value - truth, "error": found.error})
        else:
            rows.append({"size": size, "margin": density.at_most(np.zeros(size)) - truth})
    table = pd.DataFrame(rows)
    numbers, bounds = table.dropna(subset="miss"), table["margin"].dropna()
    print(f"{len(numbers)} numbers and {len(bounds)} bounds, of {len(table)}")
    for size, own in numbers.groupby("size"):
        check(f"{size} coefficients: median error of the log", own["miss"].abs().median(), 0, 0.2)
    within = (numbers["miss"].abs() < 2 * numbers["error"]).mean()
    check("share within two stated errors", within, 0.85, 1)
    print(f"largest error of the log: {numbers['miss'].abs().max():.2f}")
    check("share of the bounds that hold", (bounds > 0).mean(), 0.95, 1)


def study(
    coefficients: dict[str, np.ndarray], sds: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """12 subjects x 72 trials, with these sum-coded effects on the log threshold."""
    table = simulators.subjects(12, 72, rng)
    subject, trial = np.divmod(np.arange(len(table)), 72)
    speed, load, group = trial % 2, trial // 2 % 3, subject % 2
    of_emphasis = coefficients["emphasis"] + rng.normal(0, sds[0], 12)
    of_load = coefficients["C(load)"] + sds[1] * levels(rng, 12)
    shift = (2 * speed - 1) * of_emphasis[subject] + of_load[subject, load]
    table["true_threshold"] *= np.exp(shift + (2 * group - 1) * coefficients["group"])
    emphasis = np.where(speed, "speed", "accuracy")
    table = table.assign(emphasis=emphasis, load=load, group=np.where(group, "b", "a"))
    return simulators.with_outcomes(table, rng)


def levels(rng: np.random.Generator, n: int) -> np.ndarray:
    """Rows of three levels' effects, which sum to zero and each have an sd of one."""
    effects = rng.standard_normal((n, 3))
    return (effects - effects.mean(axis=1, keepdims=True)) * np.sqrt(1.5)


def long_chains() -> None:
    """Bayes factors from 2,000 draws, against a count of 12,000 other draws near zero; and the
    sensitivity, against fits with the other priors."""
    effects = {"emphasis": np.array(0.03), "C(load)": np.array([0.03, 0, -0.03]), "group": 0.05}
    table = study(effects, np.array([0.06, 0.03]), np.random.default_rng(2))
    model = rtstan.Race(threshold="emphasis + C(load) + group")
    short = fitted(model, table).effects().set_index("term").drop("match")
    long = fitted(model, table, seed=2, draws=6000)
    beta = long.posterior["beta"].stack(sample=["chain", "draw"]).T.to_pandas()
    for term, row in short.iterrows():
        draws = beta.filter(like=f"threshold: {term}").to_numpy()
        size, spread = draws.shape[1], np.atleast_2d(np.cov(draws.T))
        radius = 0.15 if size == 1 else 0.4  # in posterior sds
        near = np.vecdot(draws @ np.linalg.inv(spread), draws) < radius**2
        volume = (2 * radius if size == 1 else np.pi * radius**2) * np.sqrt(np.linalg.det(spread))
        shape = 0.25 * (1.5 * np.eye(size) - 0.5)
        counted = stats.multivariate_t(shape=shape, df=4).pdf(np.zeros(size)) * volume / near.mean()
        error = np.hypot(row["bf10_error"], near.sum() ** -0.5)
        print(f"{term}: {row['bf10']:.4g} +- {row['bf10_error']:.1%}, counted {counted:.4g}")
        check(f"{term}: log ratio", np.log(row["bf10"] / counted), -3 * error, 3 * error)
    for width, column in (0.5, "bf10_half_width"), (2, "bf10_double_width"):
        priors = {f"threshold: {term}": rtstan.StudentT(4, 0, 0.5 * width) for term in short.index}
        again = fitted(model.replace(priors=priors), table, seed=3).effects()
        for term, row in again.set_index("term").drop("match").iterrows():
            error = np.hypot(row["bf10_error"], short.loc[term, "bf10_error"])
            ratio = np.log(short.loc[term, column] / row["bf10"])
            check(f"{term}: log of {column} over a refit's", ratio, -3 * error, 3 * error)


def studies() -> None:
    """40 studies. A term within subjects and one between each have an effect from their prior in
    half of them, and the subjects' own effects have an sd from its prior in all.

    A few studies have thresholds that span a factor of 100 or more, and take minutes to fit.
    """
    rng, rows, terms = np.random.default_rng(3), [], ["emphasis", "group"]
    has_effect = {term: rng.permutation(np.arange(40) % 2) for term in terms}
    for k in range(40):
        effects = {term: EFFECT_PRIOR.rvs(random_state=rng) * has_effect[term][k] for term in terms}
        sds = np.array([SUBJECT_SD_PRIOR.rvs(random_state=rng), 0])
        table = study(effects | {"C(load)": np.zeros(3)}, sds, rng)
        fit = fitted(rtstan.Race(threshold="emphasis + group"), table, seed=k, draws=200)
        with warnings.catch_warnings(action="ignore", category=rtstan.NotConvergedWarning):
            found = fit.effects().set_index("term").loc[terms]
        rows.append(found.assign(real=[has_effect[t][k] for t in terms], converged=fit.converged))
    table = pd.concat(rows)
    print(f"{table['converged'].sum() // 2} of 40 fits converged")
    check("Bayes factors that are missing", table["bf10"].isna().sum(), 0, 0)
    for term, own in table.groupby("term"):
        probability = own["bf10"] / (1 + own["bf10"])
        error = (probability - own["real"]).sem()  # which allows for the halves being exact
        print(f"{term}: {own['bf10_is_bound'].sum()} bounds; standard error {error:.3f}")
        check(f"{term}: mean probability", probability.mean(), 0.5 - 2 * error, 0.5 + 2 * error)
        nulls = own.loc[own["real"] == 0, "bf10"]
        check(f"{term}: share of nulls under 1/3", (nulls < 1 / 3).mean(), 0.5, 1)
        print(f"{term}: {(nulls > 3).sum()} nulls over 3")


def retest() -> None:
    """Every effect correlates exactly 0.8 between the sessions of these 30 subjects."""
    table = pd.read_csv(Path(os.environ["RTSTAN_DATA"]) / "simulated" / "race_retest.csv")
    formulas = {"threshold": "C(session)", "nondecision": "C(session)"}
    model = rtstan.Race(rate="match * congruency * C(session)", **formulas)
    fit = fitted(model, table, draws=200)
    print(fit.verdict())
    wanted = {
        "threshold": {},
        "nondecision": {},
        "rate": {"at": {"match": True}, "average": "congruency"},
        "rate's contrast": {"at": {"match": True}, "contrast": "congruency"},
    }
    for (name, choices), sample in itertools.product(wanted.items(), (False, True)):
        parameter = name.removesuffix("'s contrast")
        row = fit.reliability(parameter, "session", sample=sample, **choices).iloc[0]
        label = f"{name}, {'sample' if sample else 'population'}, mean {row['mean']:.2f}"
        check(f"{label}: 0.8 in its interval", 0.8, row["lower"], row["upper"])


def individuals(n_subjects: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trials, 60 a subject, and true values: log rate and log threshold correlate exactly 0.5."""
    names = ["rate_correct", "threshold", "rate_error", "nondecision"]
    z = np.linalg.qr(stats.zscore(rng.standard_normal((n_subjects, 4))))[0] * np.sqrt(n_subjects)
    z[:, 1] = 0.5 * z[:, 0] + np.sqrt(0.75) * z[:, 1]
    table = simulators.subjects(n_subjects, 60, rng)
    for name, values in zip(names, z.T, strict=True):
        logs = simulators.SPREAD[name] * values.repeat(60)
        table[f"true_{name}"] = simulators.POPULATION[name] * np.exp(logs)
    truth = pd.DataFrame(z, table["subject"].unique(), names)
    return simulators.with_outcomes(table, rng), truth


def attenuation() -> None:
    """A correlation of 0.5 at 60 trials a subject, in 10 studies of 100 subjects.

    Scores follow the matching rate, or else only the part of the threshold that is apart from it.
    """
    rng, at, rows = np.random.default_rng(4), {"match": True}, []
    for k in range(10):
        table, truth = individuals(100, rng)
        fit = fitted(rtstan.Race(), table, seed=k, draws=200)
        drawn = fit.estimates(at=at, draws=True).query("parameter == 'rate' and subject.notna()")
        rates = np.log(drawn.pivot(index="subject", columns="draw", values="value"))
        apart = (truth["threshold"] - 0.5 * truth["rate_correct"]) / np.sqrt(0.75)
        others = [("the threshold", "threshold", 0.5)]
        for name, source, true in [("scores", truth["rate_correct"], 0.5), ("unrelated", apart, 0)]:
            noises = rng.standard_normal((2, len(truth)))
            others += [(name, 0.5 * source + np.sqrt(0.75) * noise, true) for noise in noises]
        for name, other, true in others:
            row = {**fit.correlation("rate", other, at=at).iloc[0], "study": k, "true": true}
            if isinstance(other, pd.Series):
                row["of_means"] = rates.mean(axis=1).corr(other)
                row["of_draws"] = rates.iloc[:, ::20].corrwith(other).mean()
            rows.append(row | {"other": name, "converged": fit.converged})
    table = pd.DataFrame(rows)
    print(f"{table.groupby('study')['converged'].first().sum()} of 10 fits converged")
    for (name, true), own in table.groupby(["other", "true"]):
        by_study = own.groupby("study")["mean"].mean()
        margin = stats.t.ppf(0.975, 9) * by_study.sem()
        check(f"rate with {name}: mean", by_study.mean(), true - margin, true + margin)
        held = ((own["lower"] < true) & (true < own["upper"])).mean()
        check(f"rate with {name}: share of 90% intervals that hold {true}", held, 0.8, 1)
        print(own[["of_means", "of_draws"]].mean().dropna().round(3).to_dict())


if __name__ == "__main__":
    run_steps([exact, long_chains, studies, retest, attenuation])
