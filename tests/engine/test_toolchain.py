import signal
from types import SimpleNamespace

import pytest

from rtstan.engine import installed
from rtstan.engine.compiler import executable
from rtstan.engine.flags import choose_flags
from rtstan.engine.provision import find_toolchain
from rtstan.errors import ToolchainError


def downloads_on_disk(machine):
    return list(machine.cache.glob("toolchains/cmdstan-*"))


def test_a_bare_machine_downloads_once_and_says_so(machine, capsys):
    toolchain = find_toolchain()
    assert toolchain == find_toolchain()
    assert toolchain.cmdstan.is_relative_to(machine.cache)
    assert toolchain.cxx[0].endswith("x86_64-conda-linux-gnu-g++")
    assert machine.log("downloads") == ["conda-forge cmdstan=2.39"]
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.count("downloading CmdStan 2.39") == 1


def test_the_users_cmdstans_are_taken_in_order(machine, monkeypatch):
    machine.install_compiler()
    conda = machine.install_conda(machine.root / "env")
    monkeypatch.setenv("CONDA_PREFIX", str(machine.root / "env"))
    assert find_toolchain().cmdstan == conda
    assert find_toolchain().cxx[0].startswith(str(machine.root / "env"))

    for version in ("2.39.0", "2.100.0", "2.40.0"):
        machine.install_cmdstan(machine.home / ".cmdstan" / f"cmdstan-{version}", version)
    assert find_toolchain().version == "2.100.0"

    chosen = machine.install_cmdstan(machine.root / "chosen")
    monkeypatch.setenv("CMDSTAN", str(chosen))
    assert find_toolchain().cmdstan == chosen
    assert machine.log("downloads") == []


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda m, c: (c / "makefile").unlink(), "no CmdStan makefile"),
        (lambda m, c: m.install_cmdstan(c, "2.36.0"), "version 2.36.0"),
        (lambda m, c: next(c.rglob("libtbb*")).unlink(), "has not been built"),
        (lambda m, c: (c / "bin/stanc").unlink(), "stanc"),
        (lambda m, c: (m.root / "path/g++").unlink(), "no C++ compiler"),
        (lambda m, c: m.script(m.root / "path/g++", "echo bad -march; exit 1"), "bad -march"),
    ],
    ids=["not CmdStan", "old", "unbuilt", "no stanc", "no compiler", "old compiler"],
)
def test_an_unusable_cmdstan_leads_on_to_the_download(machine, monkeypatch, capsys, spoil, reason):
    machine.install_compiler()
    cmdstan = machine.install_cmdstan(machine.root / "mine")
    monkeypatch.setenv("CMDSTAN", str(cmdstan))
    spoil(machine, cmdstan)
    assert find_toolchain().cmdstan.is_relative_to(machine.cache)
    assert reason in capsys.readouterr().err.partition(f"not using the CmdStan in {cmdstan}")[2]


def test_make_local_names_the_compiler_and_tbb(machine, monkeypatch):
    machine.install_compiler()
    compiler = machine.install_compiler("clang++-19")
    tbb = machine.write(machine.root / "tbb" / "libtbb.so.12").parent
    cmdstan = machine.install_cmdstan(machine.root / "mine")
    settings = f"# CXX = no\nCXX = clang++-19 -pipe  # mine\nTBB_LIB={tbb}\nTBB_INC ?= {tbb}/inc"
    machine.write(cmdstan / "make" / "local", settings)
    monkeypatch.setenv("CMDSTAN", str(cmdstan))
    toolchain = find_toolchain()
    assert toolchain.cxx == (str(compiler), "-pipe")
    assert (toolchain.tbb_folder, toolchain.tbb_headers) == (tbb, tbb / "inc")


def test_a_broken_compiler_leads_on_to_the_next(machine, monkeypatch):
    working = machine.install_compiler()
    monkeypatch.setenv("CXX", str(machine.script(machine.root / "broken", "exit 1")))
    monkeypatch.setenv("CMDSTAN", str(machine.install_cmdstan(machine.root / "mine")))
    assert find_toolchain().cxx == (str(working),)


def test_downloads_can_be_forbidden(machine, monkeypatch):
    monkeypatch.setenv("RTSTAN_NO_DOWNLOAD", "1")
    with pytest.raises(ToolchainError, match=r"RTSTAN_NO_DOWNLOAD.*set CMDSTAN"):
        executable("toy")
    assert machine.log("downloads") == []


def test_an_earlier_download_serves_when_downloads_are_forbidden(machine, monkeypatch):
    downloaded = find_toolchain()
    monkeypatch.setenv("RTSTAN_NO_DOWNLOAD", "1")
    assert find_toolchain() == downloaded


@pytest.mark.parametrize(
    ("failure", "message"),
    [("connection reset", "conda-forge.*connection reset"), ("No space left on device", "is full")],
)
def test_a_failed_download_is_one_error_and_the_next_try_works(machine, failure, message):
    machine.while_downloading(f"echo {failure} >&2; exit 1")
    with pytest.raises(ToolchainError, match=message) as error:
        executable("toy")
    assert "Traceback" not in str(error.value)
    assert downloads_on_disk(machine) == []
    machine.while_downloading("")
    assert executable("toy").exists()


def test_an_interrupted_download_leaves_nothing(machine):
    machine.while_downloading(machine.STALL)
    process = machine.start_compiling()
    descendants = machine.wait_until_stalled(process)
    process.send_signal(signal.SIGTERM)
    assert "downloading CmdStan" in process.communicate(timeout=30)[1]
    assert machine.survivors(descendants) == []
    assert downloads_on_disk(machine) == []


def test_a_download_that_never_finished_is_not_trusted(machine):
    find_toolchain()
    [prefix] = downloads_on_disk(machine)
    (prefix / "rtstan-complete").unlink()
    leftover = machine.write(prefix / "half-a-file")
    find_toolchain()
    assert len(machine.log("downloads")) == 2
    assert not leftover.exists()


def test_a_damaged_download_says_what_to_delete(machine):
    find_toolchain().stanc.unlink()
    with pytest.raises(ToolchainError) as error:
        executable("toy")
    assert f"Delete {downloads_on_disk(machine)[0]}" in str(error.value)


def test_a_full_disk_is_not_blamed_on_the_users_compiler(machine, monkeypatch):
    machine.script(machine.root / "path/g++", "echo No space left on device; exit 1")
    monkeypatch.setenv("CMDSTAN", str(machine.install_cmdstan(machine.root / "mine")))
    with pytest.raises(ToolchainError, match="is full"):
        executable("toy")
    assert machine.log("downloads") == []


def test_condas_unquoted_rpath_is_kept_out_of_the_link(machine):
    toolchain = find_toolchain()
    specs = machine.write(machine.root / "specs", "%{T*} %{!static:-rpath /my cache/lib}\n%{s}")
    machine.script(machine.root / toolchain.cxx[0], f"echo '{specs}'")
    command = toolchain.link(choose_flags(tuned=True), [], machine.root / "program")
    assert "-specs=link.specs" in command
    assert (machine.root / "link.specs").read_text() == "%{T*} \n%{s}"


def test_condas_cmdstan_on_windows_uses_its_own_tbb(machine, monkeypatch):
    """The package has no tbb-devel there: `make build` compiles the TBB inside CmdStan."""
    for module in ("installed", "toolchain"):
        monkeypatch.setattr(f"rtstan.engine.{module}.sys", SimpleNamespace(platform="win32"))
        monkeypatch.setattr(f"rtstan.engine.{module}.EXE", ".exe")
    prefix = machine.root / "env"
    (prefix / "conda-meta").mkdir(parents=True)
    cmdstan = prefix / "Library/bin/cmdstan"
    machine.write(cmdstan / "makefile", "CMDSTAN_VERSION := 2.39.0\r\n")
    machine.write(cmdstan / "make/local", "TBB_CXX_TYPE=gcc \r\nPRECOMPILED_HEADERS=false \r\n")
    machine.script(cmdstan / "bin/stanc.exe", "")
    libraries = cmdstan / "stan/lib/stan_math/lib"
    machine.write(libraries / "tbb_2020.3/include/tbb/blocked_range.h")
    dll = machine.write(libraries / "tbb/tbb.dll")
    machine.write(prefix / "Library/bin/tbb12.dll")  # conda's, which other packages bring
    compiler = machine.install_compiler().rename(prefix / "Library/bin/x86_64-w64-mingw32-g++.exe")

    toolchain = installed.inspect(installed.conda_cmdstan(prefix))
    assert (toolchain.version, toolchain.cxx) == ("2.39.0", (str(compiler),))
    assert toolchain.libraries() == [dll]
    compiling, linking = machine.log("compiler")
    assert f"-I{libraries / 'tbb_2020.3/include'} " in compiling
    assert f"-L{dll.parent} -ltbb" in linking
