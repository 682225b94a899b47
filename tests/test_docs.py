"""The manual against the product: its examples run, its links resolve and its lists are whole."""

import argparse
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import rtstan
from rtstan import storage
from rtstan.cli import main, make_parser

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), ROOT / "data" / "README.md"])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for named, code in FENCED.findall(read(page)) if named == language]


def prose(page):
    return FENCED.sub("", read(page))


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def words_in_code(page):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", prose(page)))))


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A working folder with the bundled data where a clone has them."""
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readme_python_example_finds_the_true_effect(clone):
    [code] = blocks(README, "python")
    names = {}
    exec(code, names)
    fit = names["fit"]
    assert fit.converged
    assert (clone / "fit.png").read_bytes().startswith(b"\x89PNG")
    truth = pd.read_csv("data/simulated_demo_truth.csv")
    true = truth.query("subject.isna() and parameter == 'threshold'").set_index("emphasis")["value"]
    effect = fit.contrast("threshold", {"emphasis": ("accuracy", "speed")}, level=0.99)
    ratio = effect.set_index("measure").loc["ratio"]
    assert 1 < ratio["lower"] < true["accuracy"] / true["speed"] < ratio["upper"]


def test_the_readme_command_writes_a_report(clone):
    *_, command = blocks(README, "sh")
    program, *arguments = shlex.split(command.replace("\\\n", " "))
    assert (program, main(arguments)) == ("rtstan", 0)
    assert "Converged" in read(clone / "results" / "report.html")


def test_the_readme_has_no_other_blocks_and_ci_runs_its_test_command():
    languages = [language for language, _ in FENCED.findall(read(README))]
    assert languages == ["sh", "sh", "python", "sh"]
    demo, tests, _ = (block.strip().partition("activate && ")[2] for block in blocks(README, "sh"))
    assert demo.endswith("&& rtstan demo")
    assert tests.endswith("pytest")
    assert tests in read(ROOT / ".ci" / "run").splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    broken = []
    for link in (link for link in links(page) if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - set(links(README)) == set()


def test_the_api_page_has_every_public_name():
    members = [name for name in dir(rtstan.Fit) if not name.startswith("_")]
    public = {*rtstan.__all__, *rtstan.plots.__all__, *members} - {"structure", "term_effects"}
    assert public - words_in_code(DOCS / "api.md") == set()


def test_every_dotted_name_works_after_a_bare_import():
    """Each is tried with none of rtstan's modules loaded, so that one cannot import the next."""
    pages = [README, *DOCS.glob("*.md")]
    names = {name for page in pages for name in re.findall(r"\brtstan(?:\.\w+)+", read(page))}
    assert "rtstan.trials.overview.by_subject" in names
    code = (
        "import sys\n"
        "for name in sys.argv[1:]:\n"
        "    for module in [m for m in sys.modules if m.partition('.')[0] == 'rtstan']:\n"
        "        del sys.modules[module]\n"
        "    import rtstan\n"
        "    eval(name)\n"
    )
    done = subprocess.run([sys.executable, "-c", code, *names], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_cli_page_has_every_command_and_option():
    [commands] = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    offered = set(commands.choices)
    for parser in commands.choices.values():
        offered |= {option for action in parser._actions for option in action.option_strings}
    assert offered - {"-h"} - words_in_code(DOCS / "cli.md") == set()


def test_the_data_page_has_every_file():
    text = read(ROOT / "data" / "README.md")
    files = [path.name for path in (ROOT / "data").glob("*.*") if path.name != "README.md"]
    assert [name for name in files if f"| `{name}` |" not in text] == []


def test_the_changelog_and_citation_are_of_this_version():
    _, newest, *_ = read(ROOT / "CHANGELOG.md").split("\n## ")
    assert newest.startswith(rtstan.__version__)
    assert f"format {storage.FORMAT}." in newest
    assert f"version: {rtstan.__version__}" in read(ROOT / "CITATION.cff").splitlines()


def test_the_tutorial_has_only_blocks_that_its_script_runs_or_writes():
    languages = " ".join(language for language, _ in FENCED.findall(read(DOCS / "tutorial.md")))
    assert re.fullmatch(r"(python( text)? ?)+", languages)


def test_the_tutorial_script_remakes_outputs_and_pictures_or_changes_nothing(tmp_path):
    run = runpy.run_path(str(DOCS / "run_tutorial.py"))["run"]
    page, data = tmp_path / "page.md", tmp_path / "data.csv"
    data.write_text("41")
    text = (
        "```python\nimport shutil\nname = 'data_color_discrimination.csv'\n"
        "shutil.copy(name, 'a.png')\n```\n\n![A](images/a.png)\n\n"
        "```python\nwith open(name) as file:\n    print(int(file.read()) + 1)\n```\n\n"
        "```text\nstale\n```\n"
    )
    page.write_text(text)
    run(page, data)
    assert read(page) == text.replace("stale", "42")

    data.write_text("no number")
    with pytest.raises(ValueError, match="no number"):
        run(page, data)
    assert read(page) == text.replace("stale", "42")
    assert read(tmp_path / "images" / "a.png") == "41"
