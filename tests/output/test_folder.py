import errno
import hashlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rtstan import InputError, RtstanError
from rtstan.output.folder import OutputFolder
from rtstan.output.manifest import MANIFEST


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write(folder, files, then=lambda: None):
    with folder.staging() as stage:
        for name, text in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)
        then()


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt():
    raise KeyboardInterrupt


OLD = {"run.json": "old", "figures/omissions.png": "old"}
NEW = {"run.json": "new", "figures/qq.png": "new"}


def test_nothing_appears_until_everything_is_written(tmp_path):
    out = tmp_path / "a folder" / "größer"
    seen = []
    write(OutputFolder(out), NEW, lambda: seen.append(out.parent.exists()))
    assert seen == [False]
    assert held(out) == NEW
    assert list(tmp_path.iterdir()) == [out.parent]


def test_results_are_refused_unless_overwritten_and_other_files_stay(tmp_path):
    (tmp_path / "log.txt").write_text("mine")
    write(OutputFolder(tmp_path), OLD)
    (tmp_path / "figures/own.png").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        OutputFolder(tmp_path)
    write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert held(tmp_path) == NEW | {"log.txt": "mine", "figures/own.png": "mine"}


@pytest.mark.parametrize(
    ("fault", "error"), [(full_disk, RtstanError), (interrupt, KeyboardInterrupt)]
)
def test_a_fault_leaves_earlier_results_as_they_were(tmp_path, fault, error):
    write(OutputFolder(tmp_path), OLD)
    with pytest.raises(error):
        write(OutputFolder(tmp_path, overwrite=True), NEW, fault)
    assert held(tmp_path) == OLD


def test_what_a_killed_run_left_is_cleared_by_the_next(tmp_path):
    code = (
        "import os, sys; from rtstan.output.folder import OutputFolder\n"
        "with OutputFolder(sys.argv[1]).staging() as stage:\n"
        "    (stage / 'fit.nc').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 9
    assert not (tmp_path / "fit.nc").exists()
    write(OutputFolder(tmp_path), NEW)
    assert held(tmp_path) == NEW


def test_two_runs_into_one_folder_both_keep_their_results(tmp_path):
    first, second = OutputFolder(tmp_path), OutputFolder(tmp_path)
    write(first, OLD)
    write(second, NEW)
    assert held(tmp_path) == OLD | {f"run-2/{name}": text for name, text in NEW.items()}
    assert second.path == tmp_path / "run-2"


def test_the_data_are_never_overwritten(tmp_path):
    (tmp_path / "trials.csv").write_text("raw")
    with pytest.raises(InputError, match="would replace the data"):
        OutputFolder(tmp_path, overwrite=True, inputs=[str(tmp_path / "trials.csv")])


def test_overwriting_removes_nothing_outside_the_folder(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    write(OutputFolder(tmp_path / "out"), OLD)
    (tmp_path / "out" / MANIFEST).write_text(
        f"{hashlib.sha256(b'mine').hexdigest()}  ../thesis.txt"
    )
    for name in OLD:
        (tmp_path / "out" / name).unlink()
    write(OutputFolder(tmp_path / "out", overwrite=True), NEW)
    assert (tmp_path / "thesis.txt").exists()


@pytest.mark.parametrize("below", ["", "out"])
def test_a_file_in_place_of_a_folder_is_refused(tmp_path, below):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        OutputFolder(tmp_path / "file" / below)


def test_a_read_only_folder_is_refused(tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # modes do not stop an administrator
    with pytest.raises(InputError, match="Permission denied"):
        OutputFolder(tmp_path / "out")


@pytest.mark.parametrize("name", ["trials.csv", "report.html"])
@pytest.mark.parametrize("earlier", [{}, OLD], ids=["alone", "beside results"])
def test_a_users_file_with_a_results_name_is_refused_even_with_overwrite(tmp_path, name, earlier):
    write(OutputFolder(tmp_path), earlier)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"holds {name}.*move or delete it"):
        OutputFolder(tmp_path, overwrite=True)
    write(OutputFolder(tmp_path, overwrite=True, results=["run.json"]), NEW)
    assert held(tmp_path) == NEW | {name: "mine"}


@pytest.mark.parametrize("name", OLD)
def test_a_result_that_was_edited_is_not_replaced(tmp_path, name):
    write(OutputFolder(tmp_path), OLD)
    (tmp_path / name).write_text("odd")  # of the same size
    with pytest.raises(InputError, match=f"holds {name}"):
        OutputFolder(tmp_path, overwrite=True)
    (tmp_path / name).unlink()
    write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert held(tmp_path) == NEW


@pytest.mark.parametrize("name", ["figures/omissions.png", "figures/qq.png"])
def test_a_file_that_the_user_saves_during_the_run_is_not_replaced(tmp_path, name):
    write(OutputFolder(tmp_path), OLD)
    with pytest.raises(RtstanError, match=r"new results are in .*run-2"):
        write(
            OutputFolder(tmp_path, overwrite=True), NEW, lambda: (tmp_path / name).write_text("x")
        )
    assert held(tmp_path) == OLD | {name: "x"} | {f"run-2/{name}": "new" for name in NEW}


def test_a_manifest_with_crlf_is_read(tmp_path):
    write(OutputFolder(tmp_path), OLD)
    manifest = tmp_path / MANIFEST
    manifest.write_text(manifest.read_text(), newline="\r\n")
    write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert held(tmp_path) == NEW


def refuse_renames(monkeypatch, refused):
    """Fail the renames with these numbers, as Windows does for a file that is open in Excel."""
    rename, counter = Path.rename, itertools.count()

    def maybe(source, destination):
        if next(counter) in refused:
            raise PermissionError(errno.EACCES, "The file is in use", str(source))
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", maybe)


@pytest.mark.parametrize("step", range(1, 7))
def test_a_locked_file_leaves_both_results_whole(tmp_path, monkeypatch, step):
    write(OutputFolder(tmp_path), OLD)
    refuse_renames(monkeypatch, [step])
    with pytest.raises(RtstanError, match=r"open in another program.*new ones are in .*run-2"):
        write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert held(tmp_path) == OLD | {f"run-2/{name}": "new" for name in NEW}
    write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert held(tmp_path) == NEW | {f"run-2/{name}": "new" for name in NEW}


@pytest.mark.parametrize("step", range(7))
def test_no_file_is_lost_when_undoing_fails_too(tmp_path, monkeypatch, step):
    write(OutputFolder(tmp_path), OLD)
    refuse_renames(monkeypatch, range(step, 99))
    with pytest.raises(RtstanError) as error:
        write(OutputFolder(tmp_path, overwrite=True), NEW)
    assert sorted(held(tmp_path).values()) == ["new", "new", "old", "old"]
    for place in {name.split("/")[0] for name in held(tmp_path)} - {"figures", "run.json"}:
        assert str(tmp_path / place) in str(error.value)
