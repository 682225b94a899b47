"""Saving and loading fits."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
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
        overall = fit.coverage(by=[]).iloc[0]
        three_sds = 3 * np.sqrt(0.9 * 0.1 / overall["n"])
        assert overall["coverage"] == pytest.approx(0.9, abs=three_sds)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, kept):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        rtstan.load(path)


@pytest.fixture(scope="module")
def whole(small_fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "fit.nc"
    small_fit.save(path)
    return path.read_bytes()


def zeroed(data, start, size=4096):
    return data[:start] + bytes(len(data[start : start + size])) + data[start + size :]


def assert_refused_unparsed(data, folder):
    (folder / "damaged.nc").write_bytes(data)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="damaged"):
        patch.setattr("h5py.File", lambda *_: pytest.fail("HDF5 was given damaged bytes"))
        rtstan.load(folder / "damaged.nc")


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_any_damage_is_refused_before_hdf5_sees_it(whole, tmp_path_factory, place, bit):
    start = int(place * len(whole))
    flipped = whole[:start] + bytes([whole[start] ^ 1 << bit]) + whole[start + 1 :]
    for data in {flipped, zeroed(whole, start), whole[:start], whole + bytes(bit + 1)} - {whole}:
        assert_refused_unparsed(data, tmp_path_factory.getbasetemp())


def test_a_file_that_lost_its_checksum_does_not_pass_as_an_old_one(whole, tmp_path):
    end = whole.rindex(b"\nrtstan_checksum")
    for data in (whole[:end], zeroed(whole, end)):
        assert_refused_unparsed(data, tmp_path)
        assert_refused_unparsed(zeroed(data, end // 2), tmp_path)
        assert_refused_unparsed(zeroed(data, whole.index(b"rtstan_format") - 2048), tmp_path)


def test_a_saved_fit_is_ordinary_netcdf(small_fit, path):
    with xr.open_datatree(path) as tree:
        assert tree["posterior"].to_dataset().equals(small_fit.posterior)
        assert tree.attrs["rtstan_format"] == storage.read(path).format == 3


@pytest.mark.parametrize("name", ["race", "cyclic"])
def test_zeros_in_a_format_1_file_are_refused(tmp_path, name):
    data = (SAVED / f"{name}-format1.nc").read_bytes()
    for start in np.linspace(0, len(data) - 4096, 12).astype(int):
        (tmp_path / "fit.nc").write_bytes(zeroed(data, start))
        with pytest.raises(InputError, match="damaged"):
            rtstan.load(tmp_path / "fit.nc")


@pytest.fixture(scope="module")
def unpooled_fit(small_trials):
    """It has the variables that a fit had in format 1."""
    model = rtstan.Race(threshold="emphasis", priors={"shares": "dirichlet(10, 0.5, 0.5)"})
    return model.fit(small_trials, seed=1)


@pytest.fixture
def as_format_1(unpooled_fit, tmp_path):
    """A larger file than those in `saved`, in which a block of zeros can fall inside one array."""
    tree = storage._tree(unpooled_fit._contents())
    tree.attrs["rtstan_format"] = 1
    data = bytes(tree.to_netcdf(engine="h5netcdf"))
    (tmp_path / "old.nc").write_bytes(data)
    assert rtstan.load(tmp_path / "old.nc").posterior.equals(unpooled_fit.posterior)
    return data


@pytest.mark.parametrize("part", ["lp", "acceptance_rate", "tree_depth", "per_trial"])
def test_zeros_beside_a_format_1_files_draws_are_refused(unpooled_fit, as_format_1, tmp_path, part):
    if part == "per_trial":
        stored = unpooled_fit.tables[part].to_parquet()
    else:
        stored = unpooled_fit.sample_stats[part].to_numpy().tobytes()
    (tmp_path / "old.nc").write_bytes(zeroed(as_format_1, as_format_1.index(stored) + 1024, 1024))
    with pytest.raises(InputError, match="damaged"):
        rtstan.load(tmp_path / "old.nc")


def test_a_format_1_heap_that_would_hang_hdf5_is_refused(tmp_path):
    data = (SAVED / "race-format1.nc").read_bytes()
    assert_refused_unparsed(zeroed(data, data.rindex(b"GCOL") + 16, 512), tmp_path)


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
    with pytest.raises(InputError, match=r"is damaged.*threshold: stimulus"):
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
