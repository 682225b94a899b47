"""The arguments that say how to read the data, which every command on data shares."""

import argparse
from typing import TYPE_CHECKING, Any

import rtstan
from rtstan.errors import InputError

if TYPE_CHECKING:
    from rtstan.trials import Trials

_PASSED_ON = (
    *("rt", "response", "correct_response", "correct", "trial", "unit", "keep"),
    *("drop_unusable", "no_response", "nogo", "case_sensitive", "encoding", "decimal"),
    "time_scale",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="data files, folders or globs")
    group = parser.add_argument_group(
        "columns",
        "Each COLUMN is a name, or an expression such as 'err == 0'. Paths give the columns "
        "file_name, folder_name, and sub for a name with sub-01.",
    )

    def column(flag: str, text: str, **more: str) -> None:
        group.add_argument(flag, metavar="COLUMN", help=text, **more)  # type: ignore[arg-type]

    column("--subject", "who the subjects are; repeat it for ids that recur", action="append")
    group.add_argument("--one-subject", action="store_true", help="all rows are one person's")
    column("--rt", "the response time (default: rt)", default="rt")
    column("--response", "the response given")
    column("--correct-response", "the right response")
    column("--correct", "whether the response was right")
    column("--trial", "trial numbers (default: each trial's position)")
    column("--session", "where trial numbers restart; may be repeated", action="append")
    add = group.add_argument
    add("--unit", metavar="s|ms", help="of the RTs (default: inferred)")
    add(
        "--time-scale",
        metavar="N",
        type=float,
        help="how many times slower than a half-second task, for the priors (default: inferred)",
    )
    add("--keep", metavar="QUERY", help="which trials to use, such as 'block > 0'")
    add("--drop-unusable", action="store_true", help="set unusable trials aside rather than stop")
    add(
        "--deadline",
        metavar="TIME|COLUMN|observed",
        help="trials with no response before it are omissions",
    )
    add("--no-response", metavar="CODE", action="append", help="logged for none; may be repeated")
    add("--nogo", metavar="LABEL", help="the response that consists of withholding")
    add(
        "--truncated",
        nargs="+",
        metavar=("LOWER", "UPPER"),
        help="bounds outside which trials were removed: each a time, a column, 'observed' or "
        "'none'; or just 'observed' or 'false' (default: observed, if the RTs look trimmed)",
    )
    add("--case-sensitive", action="store_true", help="keep labels such as a and A apart")
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or Windows-1252")
    add("--decimal", metavar=".|,", help="the decimal mark (default: each file's own)")
    add("--names", nargs="+", metavar="NAME", help="the columns of files with no header, as a,b,c")


def read(arguments: argparse.Namespace) -> "Trials":
    if arguments.subject and arguments.one_subject:
        raise InputError("Give either --subject or --one-subject, not both.")
    return rtstan.read_trials(
        arguments.files,
        subject=None if arguments.one_subject else _one_or_several(arguments.subject) or ...,
        names=_one_or_several(arguments.names),
        session=_one_or_several(arguments.session),
        deadline=_number_or_text(arguments.deadline),
        truncated=_bounds(arguments.truncated),
        **{name: getattr(arguments, name) for name in _PASSED_ON},
    )


def _one_or_several(names: list[str] | None) -> str | list[str] | None:
    return names[0] if names and len(names) == 1 else names


def _number_or_text(text: str | None) -> float | str | None:
    try:
        return float(text or "")
    except ValueError:
        return text


def _bounds(words: list[str] | None) -> Any:
    """From `0.2 3` or `0.2,3`, where a side may be a word; or from `observed` or `false`."""
    if words is None:
        return None
    parts = [part.strip() for part in (words[0].split(",") if len(words) == 1 else words)]
    match [part.lower() for part in parts]:
        case ["false"]:
            return False
        case ["observed"]:
            return "observed"
        case [_, _]:
            return [None if p.lower() in ("", "none") else _number_or_text(p) for p in parts]
    raise InputError(
        "--truncated takes a lower and an upper bound, such as '--truncated 0.2 3' or "
        f"'--truncated 200 none', or else 'observed' or 'false'; not {' '.join(words)!r}."
    )
