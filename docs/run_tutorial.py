"""Run the tutorial's code blocks, and remake its outputs and pictures.

    python docs/run_tutorial.py FOLDER/data_color_discrimination.csv

What a block prints replaces the `text` block that follows it. The prose is not changed, so read it
against the new outputs.
"""

import argparse
import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().with_name("tutorial.md")
DATA_NAME = "data_color_discrimination.csv"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)
PICTURE = re.compile(r"!\[[^\]]*\]\((images/[^)]+)\)")


def run(page: Path, data: Path) -> None:
    """Nothing is changed unless every block runs."""
    names = {"__name__": "tutorial"}

    def with_output(block: re.Match) -> str:
        code = block[1]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        output = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        return f"```python\n{code}```\n" + (f"\n```text\n{output}\n```\n" if output else "")

    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(data, Path(folder, DATA_NAME))
        with contextlib.chdir(folder):
            text = BLOCK.sub(with_output, page.read_text(encoding="utf-8"))
        pictures = {
            page.parent / link: Path(folder, Path(link).name).read_bytes()
            for link in PICTURE.findall(text)
        }
    for path, picture in pictures.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(picture)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help=f"the downloaded {DATA_NAME}")
    run(PAGE, parser.parse_args().data)
