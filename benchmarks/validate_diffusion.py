"""Validate the diffusion against known truth, an independent fit and real data, and time it.

    python benchmarks/validate_diffusion.py [STEP ...]

With no step, all are run. They read the public data in $RTSTAN_DATA. The exit status is 1 if any
figure is outside its bounds.
"""

import numpy as np
from datasets import DIFFUSIONS, race, read
from family_fits import (
    FORSTMANN,
    check_calibration,
    check_population,
    check_shared,
    check_subjects,
    floored_forstmann,
    print_comparison,
    public_fit,
    simulated_fit,
    timed_fit,
)
from validate_workflow import design
from validating import check, run_steps

from rtstan import Diffusion, HalfNormal, Normal

VARIABILITIES = {"drift_sd": 0.9, "nondecision_range": 0.12}
# Each simulated file's true variabilities, which all of its subjects share.
SIMULATIONS = {"diffusion": VARIABILITIES, "diffusion_full": VARIABILITIES | {"start_range": 0.4}}
# EMC2 3.5.0 on the same trials: each population value's mean and sd.
INDEPENDENT = {
    "parameter == 'drift'": (1.93, 0.23),
    "condition == 'accuracy'": (1.39, 0.06),
    "condition == 'neutral'": (1.29, 0.05),
    "condition == 'speed'": (0.88, 0.035),
    "parameter == 'nondecision'": (0.242, 0.004),
}
BY_SUBJECT = "1 + (1 | subject)"


def known_truth() -> None:
    by_subject = ("drift", "boundary", "bias", "nondecision")
    for name, variabilities in SIMULATIONS.items():
        free = dict.fromkeys(variabilities, "1")
        fit = simulated_fit(name, Diffusion(boundary="emphasis", upper="right", **free))
        check_subjects(fit, {f"parameter == '{each}'": f"true_{each}" for each in by_subject})
        check_shared(fit, variabilities)


def calibration() -> None:
    """At the defaults, with priors that span real two-choice experiments."""
    priors = {
        "drift: Intercept": Normal(1.8, 0.5),
        "boundary: Intercept": Normal(0.2, 0.2),
        "bias: Intercept": Normal(0, 0.2),
        "drift_sd: Intercept": Normal(-0.2, 0.4),
        "nondecision: Intercept": Normal(-1.3, 0.2),
        "nondecision_range: Intercept": Normal(-2.2, 0.4),
        "sd*": HalfNormal(0.15),
    }
    check_calibration(Diffusion(priors=priors), design(2, 60), replications=30)


def independent_fit() -> None:
    model = Diffusion(
        boundary="condition", drift_sd=BY_SUBJECT, nondecision_range=0, contaminants=None
    )
    check_population(timed_fit("floored", model, floored_forstmann())[0], INDEPENDENT)


def real_data() -> None:
    for name, (formulas, for_race) in DIFFUSIONS.items():
        fits = [public_fit(name, Diffusion(**formulas), seed) for seed in (1, 2, 3)]
        print_comparison([fits[0], public_fit(name, race(name, **for_race))])


def subject_variabilities() -> None:
    """What LOO gains where the variabilities have subject effects."""
    for name in list(DIFFUSIONS)[:2]:
        changes = [{}, *({variability: BY_SUBJECT} for variability in VARIABILITIES)]
        print_comparison([public_fit(name, Diffusion(**DIFFUSIONS[name][0], **c)) for c in changes])


def speed() -> None:
    cases = [({"nondecision_range": 0}, 3_500), ({}, 12_000), ({"start_range": "1"}, 30_000)]
    for changes, most in cases:
        model = Diffusion(boundary="condition", **changes)
        _, cost, memory = timed_fit(FORSTMANN, model, read(FORSTMANN))
        check("  G", cost, 0, most)
        check("  GB", memory, 0, 1)


def growth() -> None:
    """Ten replicates of the Forstmann data from their own fit, against the data."""
    model, trials = Diffusion(boundary="condition"), read(FORSTMANN)
    fit, usual, _ = timed_fit(FORSTMANN, model, trials)
    larger = trials.take(np.repeat(np.arange(len(trials)), 10))
    simulated = fit.simulate(larger, draws=1, seed=1)
    larger = larger.with_outcomes(simulated.rt[0].round(4), simulated.response[0])
    check(
        "  over the usual cost", timed_fit("ten times the trials", model, larger)[1] / usual, 0, 3
    )


if __name__ == "__main__":
    correctness = [known_truth, independent_fit, calibration]
    run_steps([*correctness, real_data, subject_variabilities, speed, growth])
