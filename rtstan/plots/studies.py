"""The report's tables of the validation studies that were added to a fit."""

from rtstan.fit import Fit
from rtstan.plots.figure import Figure, Table


def figures(fit: Fit) -> list[Figure]:
    return []


def tables(fit: Fit) -> list[Table]:
    made = []
    for name, caption in fit.run.get("studies", {}).items():
        title = name.replace("_", " ").capitalize()
        made += [
            Table(f"{name}_summary", title, caption, fit.tables[f"{name}_summary"]),
            Table(name, f"{title}, by subject", caption, fit.tables[name]),
        ]
    return made
