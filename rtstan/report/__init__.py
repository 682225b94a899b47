"""One self-contained page on a fit: verdicts, data, model, estimates, checks and methods."""

from rtstan.report.methods import methods
from rtstan.report.page import write_report

__all__ = ["methods", "write_report"]
