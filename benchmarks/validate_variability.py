"""Validate the LBA and the race with variability, compare all the families, and time them.

    python benchmarks/validate_variability.py [STEP ...]

With no step, all are run. They read the public data in $RTSTAN_DATA. The exit status is 1 if any
figure is outside its bounds.
"""

from datasets import DIFFUSIONS, read
from family_fits import (
    COLOUR,
    FORSTMANN,
    check_calibration,
    check_population,
    check_shared,
    check_subjects,
    described,
    floored_forstmann,
    print_comparison,
    public_fit,
    simulated_fit,
    timed_fit,
)
from validate_workflow import design
from validating import check, run_steps

from rtstan import LBA, Diffusion, HalfNormal, LogNormalRace, Normal, Race

FORMULAS = {
    FORSTMANN: {"threshold": "condition"},
    COLOUR: {"rate": "match * C(difficulty)", "threshold": "C(speed_condition)"},
    "pratte2010_stroop.csv": {"rate": "match * C(cond)"},
}
BOTH = {"start_range": "1", "rate_sd": "1"}
TRUE_COLUMNS = {
    "parameter == 'rate' and match == True": "true_rate_correct",
    "parameter == 'rate' and match == False": "true_rate_error",
    "parameter == 'threshold'": "true_threshold",
    "parameter == 'nondecision'": "true_nondecision",
}
# EMC2 3.5.0 on the same trials: each population value's mean and sd.
INDEPENDENT = {
    "parameter == 'rate' and match == True": (1.56, 0.14),
    "parameter == 'rate' and match == False": (-0.33, 0.33),
    "condition == 'accuracy'": (0.44, 0.04),
    "condition == 'neutral'": (0.41, 0.04),
    "condition == 'speed'": (0.29, 0.04),
    "parameter == 'start_range'": (0.19, 0.04),
    "parameter == 'rate_sd' and match == True": (0.41, 0.04),
    "parameter == 'nondecision'": (0.118, 0.009),
}


def known_race() -> None:
    fit = simulated_fit("race_variable", Race(threshold="emphasis", **BOTH))
    check_subjects(fit, TRUE_COLUMNS)
    check_shared(fit, {"start_range": 0.8, "rate_sd": 0.9})


def known_lba() -> None:
    own = {
        "parameter == 'start_range'": "true_start_range",
        "parameter == 'rate_sd' and match == True": "true_rate_sd_correct",
    }
    check_subjects(simulated_fit("lba", LBA(threshold="emphasis")), TRUE_COLUMNS | own)


def no_variability() -> None:
    """Data from the plain race."""
    fits = [simulated_fit("race_clean", Race(threshold="emphasis", **more)) for more in ({}, BOTH)]
    print(fits[1].estimates().query("subject.isna() and parameter in @BOTH").dropna(axis=1))
    plain = print_comparison(fits).loc[described(fits[0].model)]
    check("  elpd that the plain race loses", -plain["elpd_diff"], 0, 2 * plain["se_diff"])


def calibration() -> None:
    """The LBA, with priors that span real two-choice experiments."""
    priors = {
        "rate: Intercept": Normal(1.8, 0.3),
        "rate: match": Normal(1.5, 0.3),
        "threshold: Intercept": Normal(-0.5, 0.2),
        "start_range: Intercept": Normal(-0.8, 0.3),
        "rate_sd: match": Normal(-0.3, 0.2),
        "nondecision: Intercept": Normal(-1.7, 0.2),
        "sd*": HalfNormal(0.15),
    }
    check_calibration(LBA(priors=priors), design(2, 60), replications=30)


def independent_fit() -> None:
    model = LBA(threshold="condition", contaminants=None)
    check_population(timed_fit("floored", model, floored_forstmann())[0], INDEPENDENT)


def real_data() -> None:
    for name, formulas in FORMULAS.items():
        for seed in (1, 2, 3):
            public_fit(name, LBA(**formulas), seed)
            public_fit(name, Race(**formulas, **BOTH), seed)


def families() -> None:
    """Every family with the same predictors. The best must clearly beat the plain race."""
    for name in (FORSTMANN, COLOUR):
        formulas = FORMULAS[name]
        meanlog = " + ".join([formulas.get("rate", "match"), formulas["threshold"]])
        races = [Race(**formulas, **more) for more in ({}, {"rate_sd": "1"}, BOTH)]
        others = [LBA(**formulas), Diffusion(**DIFFUSIONS[name][0]), LogNormalRace(meanlog)]
        table = print_comparison([public_fit(name, model) for model in [*races, *others]])
        plain = table.loc[described(races[0])]
        check(
            "  its standard errors behind", -plain["elpd_diff"] / plain["se_diff"], 4, float("inf")
        )
        better = table[table["elpd"] > plain["elpd"] + 4 * plain["se_diff"]]
        check(
            "  fewest failed comparisons of a better model",
            better["failed"].min(),
            0,
            plain["failed"] / 2,
        )


def speed() -> None:
    formulas = FORMULAS[FORSTMANN]
    variabilities = ("start_range", "rate_sd", "nondecision_range")
    cases = [
        (LBA(**formulas), 6_000),
        *((Race(**formulas, **{v: "1"}), 5_000) for v in variabilities),
    ]
    for model, most in cases:
        check("  G", timed_fit(FORSTMANN, model, read(FORSTMANN))[1], 0, most)


if __name__ == "__main__":
    correctness = [known_race, known_lba, no_variability, independent_fit, calibration]
    run_steps([*correctness, real_data, families, speed])
