"""Saving and loading fits."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rtstan
from rtstan import InputError, storage

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(small_fit, tmp_path):
    path = tmp_path / "mein Ordner ü" / "fit.nc"
    path.parent.mkdir()
    small_fit.save(path)
    return path


def test_a_loaded_fit_gives_the_same_tables(small_fit, path):
    loaded = rtstan.load(path)
    for method in ("summary", "estimates", "coverage", "contaminants"):
        assert_frame_equal(getattr(loaded, method)(), getattr(small_fit, method)())
    assert loaded.run == small_fit.run
    assert loaded.to_arviz().equals(small_fit.to_arviz())
    assert str(loaded) == str(small_fit)


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_fits_saved_by_earlier_releases_open_whole(path):
    fit = rtstan.load(path)
    expected = pd.read_csv(path.with_suffix(".csv"))
    found = fit.estimates()
    assert list(found["parameter"]) == list(expected["parameter"])
    np.testing.assert_allclose(found["mean"], expected["mean"], rtol=1e-6)
    assert len(fit.contaminants()) == len(fit.trials)
    if fit.sampled:
        assert fit.coverage(by=[])["coverage"].item() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, kept):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        rtstan.load(path)


def test_a_file_from_a_newer_version_is_refused(small_fit, path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(storage, "FORMAT", storage.FORMAT + 1)
        small_fit.save(path)
    with pytest.raises(InputError, match="Upgrade rtstan"):
        rtstan.load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no file .*absent\.nc"):
        rtstan.load(tmp_path / "absent.nc")


def rewrite(path, **arguments):
    """Change the model as the maker of a file could, with a checksum that matches."""
    contents = storage.read(path)
    contents.attributes["arguments"] |= arguments
    storage.write(contents, path)


@pytest.mark.parametrize(
    "formula", ["open({!r}, 'w')", "C(open({!r}, 'w'))", "__import__('os').mkdir({!r})"]
)
def test_a_hostile_formula_runs_no_code(path, tmp_path, formula):
    mark = tmp_path / "mark"
    rewrite(path, threshold=formula.format(str(mark)))
    with pytest.raises(InputError):
        rtstan.load(path).predict()
    assert not mark.exists()


def test_draws_that_do_not_fit_the_model_are_refused(path):
    rewrite(path, threshold="stimulus")
    with pytest.raises(InputError, match="does not match"):
        rtstan.load(path)


def test_a_failed_save_leaves_the_earlier_file(small_fit, path, monkeypatch):
    def fill_the_disk(self, data):
        with self.open("wb") as file:
            file.write(data[:100])
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        dataclasses.replace(small_fit, run={}).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
