"""Small files shaped like real exports, through `rtstan check`. Every value in them is invented."""

import json
import re
import shlex
from pathlib import Path

import pytest

from rtstan.cli import main

CASES = Path(__file__).parent / "cases"
MANUAL = Path(__file__).parents[2] / "docs" / "reading-data.md"

SC = "--subject subject --correct correct"
BIDS = "--rt response_time --correct correct"
INQUISIT = "--subject subject --rt latency --correct correct --deadline 800"
GORILLA = "task.csv --subject 'Participant Private ID' --rt 'Reaction Time' --correct Correct"
JSPSYCH = (
    "--subject pid --response response --correct-response correct_response "
    "--keep \"task == 'response'\""
)
KEYS = "export.txt --subject Subject --rt stim.RT --response stim.RESP --correct-response answer"
FAST_DM = "--one-subject --rt TIME --correct RESPONSE"
USUAL = {"n_trials": 48, "n_subjects": 3, "median_ms": 563, "accuracy": 0.812}
SEVEN_MISSED = {"n_trials": 48, "n_omissions": 7, "accuracy": 0.829}
JITTERED = {"n_trials": 180, "n_omissions": 27, "accuracy": 0.797}


@pytest.fixture
def check(capsys, monkeypatch):
    """The exit status of `rtstan check` in a case's folder, and what it printed."""

    def run(case, arguments):
        monkeypatch.chdir(CASES / case)
        status = main(["check", *shlex.split(arguments)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def assert_facts(check):
    def run(case, arguments, expected):
        status, text = check(case, f"{arguments} --json")
        assert status == 0, text
        facts = json.loads(text)
        facts["median_ms"] = facts["median_rt"] * {"s": 1000, "ms": 1}[facts["unit"]]
        facts["n_accumulators"] = len(facts["accumulators"])
        facts["n_warnings"] = sum("were taken to be in" not in note for note in facts["notes"])
        assert {name: facts[name] for name in expected} == pytest.approx(expected, abs=6e-4)

    return run


@pytest.mark.parametrize(
    ("case", "arguments", "expected"),
    [
        (
            "unnamed-subjects",
            "emc2_style.csv --subject subjects --response R --correct-response S",
            USUAL,
        ),
        ("bids", f"'ds/sub-*/func/*_events.tsv' --subject sub {BIDS}", USUAL),
        ("bids", f"ds --subject sub {BIDS}", USUAL),
        ("bids", f"ds --subject sub {BIDS} --keep 'run == 2'", {"n_trials": 24}),
        ("read-twice", f"data/p*.csv {SC}", USUAL),
        ("read-twice", f"data {SC} --keep \"file_name != 'merged'\"", USUAL),
        ("no-break-space", f"data.csv {SC}", USUAL),
        ("three-decimals", f"data.csv {SC} --keep 'soa < 100'", {"n_trials": 72}),
        ("blank-timeouts", f"data.csv {SC} --trial trial --deadline 0.8", SEVEN_MISSED),
        ("inquisit", f"task.iqdat {INQUISIT}", SEVEN_MISSED),
        ("inquisit", f". {INQUISIT}", SEVEN_MISSED),
        ("jittered-timeouts", f"words.csv {SC} --deadline 850", JITTERED),
        ("late-and-missing", f"data.csv {SC} --deadline 0.8", {"n_trials": 180, "n_omissions": 20}),
        ("outlier-flag", f"data.csv {SC}", {"n_set_aside": 0}),
        (
            "response-code-0",
            "data.csv --subject subject --response choice --deadline 1.5 --no-response 0",
            {"n_accumulators": 2, "n_omissions": 3},
        ),
        ("jspsych", f". {JSPSYCH}", USUAL | {"n_warnings": 0}),
        ("jatos", f"all_results.txt {JSPSYCH}", USUAL),
        ("jatos", f"renamed.jsonl {JSPSYCH}", USUAL),
        ("jatos", f"osweb.jsonl {JSPSYCH}", USUAL),
        ("jatos", f"'tree/*/*/data.txt' {JSPSYCH}", USUAL),
        (
            "no-header",
            "numeric --subject file_name --names a,b,c,correct,rt --correct correct",
            USUAL,
        ),
        (
            "no-header",
            "swap/s1.csv --one-subject --names a b c d correct rt --correct correct",
            {"n_trials": 4, "accuracy": 0.75},
        ),
        ("fast-dm", f"spaces.dat {FAST_DM}", {"n_trials": 16, "accuracy": 0.875}),
        ("fast-dm", f"tabs.dat {FAST_DM}", {"n_trials": 16, "accuracy": 0.875}),
        ("r-and-zip", f"trials.rda {SC}", USUAL),
    ],
)
def test_files_that_read(case, arguments, expected, assert_facts):
    assert_facts(case, arguments, expected)


@pytest.mark.parametrize(
    ("case", "arguments", "cause"),
    [
        ("unnamed-subjects", "emc2_style.csv --response R --correct-response S", "'subjects'"),
        ("unnamed-subjects", "gorilla_style.csv --correct correct", "'Participant Private ID'"),
        ("bids", f"'ds/sub-*/func/*_events.tsv' {BIDS}", "paths give .*'sub'"),
        ("bids", f"ds --subject folder_name {BIDS}", "'func' would come from 3"),
        ("read-twice", f"data {SC}", r"p1\.csv.* is a copy .*merged\.csv"),
        ("read-twice", f"twice.csv {SC}", "rows 50, .* is a copy .*rows 2, "),
        ("blank-timeouts", f"data.csv {SC} --trial trial", "7: no RT.*--deadline"),
        ("inquisit", f"task.iqdat {INQUISIT} --no-response 0", "marks no trial"),
        ("late-and-missing", f"data.csv {SC} --drop-unusable", "8: no RT.*--deadline"),
        ("outlier-flag", f"data.csv {SC} --keep 'outlier == 0'", "That is trimming"),
        ("response-code-0", "data.csv --subject subject --response choice", "--no-response 0"),
        ("gorilla", f"{GORILLA} --deadline 3000", "response_keyboard"),
        ("no-header", "numeric --subject file_name", "no header.*--names"),
        ("no-header", "psytoolkit --subject file_name", "no header.*--names"),
        ("no-header", "swap/s1.csv --one-subject --rt 0.512 --correct 1", "no header.*--names"),
        ("r-and-zip", f"results.zip {SC}", "is an archive"),
    ],
)
def test_files_that_stop(case, arguments, cause, check):
    status, text = check(case, arguments)
    assert status == 2 and re.search(cause, text)
    assert "--drop-unusable" not in text


@pytest.mark.parametrize(
    ("case", "arguments", "flags", "expected"),
    [
        ("similar-labels", f"data.csv {SC}", "--case-sensitive", {"n_subjects": 3}),
        ("similar-labels", f"data.csv {SC}", "--subject", {"n_subjects": 2}),
        ("shift-jis", f"data.csv {SC}", "--encoding", USUAL),
        ("blank-timeouts", f"data.csv {SC}", "--deadline", SEVEN_MISSED),
        ("jittered-timeouts", f"data.csv {SC}", "--deadline", JITTERED),
        ("signed-rts", "signed.csv --subject subject --correct response", "--rt", USUAL),
        ("signed-rts", "signed.csv --subject subject", "--rt --correct", USUAL),
        ("gorilla", GORILLA, "--keep", {"n_trials": 36, "accuracy": 0.972}),
        (
            "go-nogo-999",
            f"data.csv {SC}",
            "--no-response --deadline --nogo",
            {"n_withheld": 77, "n_omissions": 9},
        ),
        ("keys-and-answers", KEYS, "--correct-response", USUAL),
        (
            "presentation",
            "second_table.log --one-subject --rt RT --correct Type",
            "--rt",
            {"median_ms": 500},
        ),
    ],
)
def test_pasting_the_advice_gives_the_right_result(
    case, arguments, flags, expected, check, assert_facts
):
    status, text = check(case, arguments)
    assert status == 2
    for flag in flags.split():
        value = "" if flag == "--case-sensitive" else r""" (?:"[^"]*"|'[^']*'|[^ )]+)"""
        advice = re.search(rf"\(({flag}{value})\)", text)[1]
        arguments = arguments.replace("--subject subject", "") if flag == "--subject" else arguments
        arguments += f" {advice}"
    assert_facts(case, arguments, expected)


@pytest.mark.parametrize(
    ("case", "arguments", "n_conditions"),
    [
        ("similar-labels", "--case-sensitive --by condition", 2),
        ("shift-jis", "--encoding shift_jis --by cond", 3),
    ],
)
def test_conditions_stay_apart(case, arguments, n_conditions, check):
    status, text = check(case, f"data.csv {SC} {arguments}")
    table = text.split("\n\n")[1].splitlines()[2:]
    assert status == 0 and len({line.split()[1] for line in table}) == n_conditions


@pytest.mark.parametrize(
    ("program", "case", "expected"),
    [
        ("BIDS", "bids", USUAL),
        ("Gorilla", "gorilla", {"n_trials": 36, "accuracy": 0.972}),
        ("Inquisit", "inquisit", SEVEN_MISSED),
        ("JATOS", "jatos", USUAL),
        ("jsPsych", "jspsych", USUAL | {"n_warnings": 0}),
        ("PsyToolkit", "no-header", USUAL),
        ("Presentation", "presentation", {"n_trials": 16, "median_ms": 500}),
        ("fast-dm", "fast-dm", {"n_trials": 16, "accuracy": 0.875}),
    ],
)
def test_the_manuals_recipes(program, case, expected, assert_facts):
    recipe = re.search(
        rf"(?m)^# {program}\b.*\nrtstan check ((?:.*\\\n)*.*)", MANUAL.read_text("utf-8")
    )
    assert_facts(case, recipe[1].replace("\\\n", " "), expected)
