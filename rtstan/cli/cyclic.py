"""Fit Kunkel et al.'s race for a repeating stimulus sequence, and write their analysis."""

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

import rtstan
from rtstan.cli import columns, fitting

if TYPE_CHECKING:
    from rtstan.engine.options import Options
    from rtstan.fit import Fit

STUDIES = ("holdout", "priors", "knots", "contamination", "descriptive")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    columns.add_arguments(parser)
    group = parser.add_argument_group("model", "The defaults are those of Kunkel et al. (2019).")
    add = group.add_argument
    add("--factor", required=True, metavar="COLUMN", help="with two levels, such as intensity")
    add("--periods", nargs="+", type=float, metavar="N", help="in trials (default: 2 4 8 16)")
    add("--knots", type=int, metavar="N", help="of the thresholds' spline (default: 5)")
    add("--position", metavar="COLUMN", help="the place in the cycle, to align subjects' results")
    add(
        "--contaminants",
        type=str.lower,
        choices=["two-stage", "none"],
        default="two-stage",
        help="none fits the cognitive process alone",
    )
    fitting.add_prior_argument(group)
    add(
        "--study",
        action="append",
        default=[],
        choices=[*STUDIES, "all"],
        help="a validation study to add to the report; most take further fits; may be repeated",
    )
    fitting.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in ("periods", "knots", "position")}
    model = rtstan.CyclicRace(
        factor=arguments.factor,
        contaminants=None if arguments.contaminants == "none" else arguments.contaminants,
        priors=fitting.priors(arguments),
        **{name: value for name, value in given.items() if value is not None},
    )
    studies = [name for name in STUDIES if {name, "all"} & set(arguments.study)]
    if model.contaminants is None and (need := {"priors", "contamination"} & set(studies)):
        raise rtstan.InputError(f"--study {min(need)} needs the mixture: drop --contaminants none.")
    return fitting.run(model, arguments, extend=partial(_with_studies, studies, arguments.level))


def _with_studies(studies: list[str], level: float, fit: "Fit", options: "Options") -> "Fit":
    """The fit, with each study's table and summary among its own."""
    settings: dict[str, Any] = vars(options) | {"level": level}
    done: dict[str, Any] = {}
    if "holdout" in studies:
        done["holdout"] = rtstan.holdout(fit.model, fit.trials, **settings)  # type: ignore[arg-type]
    if "priors" in studies:
        done["prior_sensitivity"] = rtstan.prior_sensitivity(fit, **settings)
    if "knots" in studies:
        done["knot_sensitivity"] = rtstan.knot_sensitivity(fit, **settings)
    if "contamination" in studies:
        done["contamination_recovery"] = rtstan.contamination_recovery(fit, **settings)
    if "descriptive" in studies:
        split = done.get("holdout")
        seen, unseen = (split.fit, split.held_out) if split else (fit, None)
        done["descriptive_comparison"] = rtstan.descriptive_comparison(seen, unseen, level)
    for name, study in done.items():
        print(study, end="\n\n")
        fit = study.added_to(fit, name)
    return fit
