"""The files that describe one fit."""

import json
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rtstan.checks import verdict
from rtstan.checks.groups import By
from rtstan.fit import LEVEL, Fit, NotConvergedWarning
from rtstan.models.base import cpu_seconds
from rtstan.output.spreadsheet import write_csv
from rtstan.report.contents import Contents, gather, noting_failure
from rtstan.report.page import render

WARNING = "NOT CONVERGED"


@dataclass(frozen=True)
class Written:
    """The verdict on the predictive checks, in words, and the parts that could not be made."""

    checks: str
    failures: list[str]


def write_fit(
    fit: Fit, folder: Path, level: float = LEVEL, by: By = None, columns: By = None, **record: Any
) -> Written:
    """Write into an empty folder. Only `fit.nc` and `run.json`, with `record`, must succeed."""
    fit = fit.with_columns(columns, by)
    fit.save(folder / "fit.nc", fit.trials.table.columns)
    with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
        contents = gather(fit, level, by)
        _write_parts(fit, contents, folder, level)
    checks = contents.checks
    run = {"converged": fit.converged, **record, "model": type(fit.model).__name__, **fit.run}
    run["cpu_seconds"] = {**fit.run["cpu_seconds"], "total": cpu_seconds()}
    run |= {
        "arguments": {"model": fit.model.arguments(), "trials": fit.trials.arguments},
        "checks_passed": None if checks is None else bool(checks["passed"].all()),
        "not_written": contents.failures,
    }
    text = json.dumps(_strict(run), indent=2, allow_nan=False)
    (folder / "run.json").write_text(f"{text}\n", encoding="utf-8")
    if checks is None:
        return Written(f"No predictive checks were made. {contents.unchecked}", contents.failures)
    return Written(verdict.in_words(checks), contents.failures)


def _write_parts(fit: Fit, contents: Contents, folder: Path, level: float) -> None:
    def write(name: str, make: Callable[..., pd.DataFrame | bytes]) -> None:
        """Write what `make` returns, whole or not at all."""
        path = folder / name
        with noting_failure(name, contents.failures):
            made = make()
            path.parent.mkdir(exist_ok=True)
            try:
                if isinstance(made, pd.DataFrame):
                    write_csv(made, path, WARNING if fit.converged is False else "")
                else:
                    path.write_bytes(made)
            except Exception:
                path.unlink(missing_ok=True)
                raise

    if fit.sampled:
        write("effects.csv", lambda: fit.effects(level))
    write("estimates.csv", lambda: fit.estimates(level))
    write("summary.csv", lambda: fit.summary(level))
    write("trials.csv", fit.contaminants)
    if (checks := contents.checks) is not None:
        write("checks.csv", lambda: checks)
    for table in (table for own in contents.tables.values() for table in own):
        write(f"{table.name}.csv", lambda table=table: table.frame)
    for image in (image for own in contents.images.values() for image in own):
        write(f"figures/{image.figure.name}.png", lambda image=image: image.png)
    write("report.html", lambda: render(fit, contents, level).encode())


def _strict(value: Any) -> Any:
    """The value with null for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
