import errno
import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from rtstan import resources
from rtstan.engine import builder, flags, processes
from rtstan.engine.compiler import executable, memory_patterns, programs, setup
from rtstan.engine.provision import find_toolchain
from rtstan.errors import ToolchainError

NORMAL = "parameters { vector[2] x; }\nmodel { target += -0.5 * sum(x .* x); }\n"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def assert_nothing_half_written(machine):
    assert list(machine.cache.glob("builds/*/*/[!.]*")) == []
    assert list(machine.cache.glob("work/*")) == []
    machine.while_compiling("")
    assert output_of(executable("toy")) == "built\n"


def use_cpu(monkeypatch, v3):
    features = flags._X86_64_V3 if v3 else flags._X86_64_V3 - {"avx2"}
    monkeypatch.setattr(flags, "_cpu_features", lambda: features)


# The cache


def test_a_warm_cache_starts_no_process_and_needs_no_toolchain(machine, monkeypatch, capsys):
    built = executable("toy")
    assert "compiling toy" in capsys.readouterr().err
    shutil.rmtree(machine.cache / "toolchains")
    monkeypatch.delattr(subprocess, "Popen")
    assert executable("toy") == executable(machine.stan / "toy.stan") == built
    assert capsys.readouterr().err == ""
    assert {"libtbb.so.12", "libstdc++.so.6"} <= {path.name for path in built.parent.iterdir()}


def test_only_included_files_cause_a_rebuild(machine):
    functions = machine.stan / "functions"
    machine.write(
        functions / "used.stan",
        '#include "functions/deep.stan"\n// #include gone.stan\n/*\n#include gone.stan */',
    )
    machine.write(functions / "deep.stan", "// one")
    first = executable("toy")
    machine.write(functions / "unused.stan", "// new")
    assert executable("toy") == first
    machine.write(functions / "deep.stan", "// two")
    assert executable("toy") != first
    assert (len(machine.compiles("toy.cpp")), len(machine.compiles("main.cpp"))) == (2, 1)


def test_each_set_of_flags_has_its_own_main_object(machine, monkeypatch):
    use_cpu(monkeypatch, v3=True)
    paths = [executable("toy"), executable("toy", tuned=False)]
    use_cpu(monkeypatch, v3=False)
    paths.append(executable("toy"))
    assert len({path.parent for path in paths}) == 3
    for source in ("toy.cpp", "main.cpp"):
        lines = machine.compiles(source)
        assert ["-march=x86-64-v3" in line for line in lines] == [True, False, False]
        assert ["-DSTAN_NO_RANGE_CHECKS" in line for line in lines] == [True, False, True]


def test_a_build_by_an_older_cmdstan_is_not_used(machine):
    built = executable("toy")
    built.parent.rename(built.parent.with_name("cmdstan-2.38.0-0"))
    assert executable("toy") == built
    assert len(machine.compiles("toy.cpp")) == 2


def test_setup_compiles_the_missing_programs_side_by_side(machine, monkeypatch):
    ready = executable("toy")
    for name in ("left", "right"):
        machine.write(machine.stan / f"{name}.stan", "model {}")
    monkeypatch.setattr(builder, "_compilers_at_once", lambda: 2)
    machine.while_compiling(
        "for _ in $(seq 100); do [ -e left.o -a -e right.o ] && met=1 && break; sleep 0.1; done\n"
        '[ "$met" ] || exit 1'
    )
    assert setup() == {"left": executable("left"), "right": executable("right"), "toy": ready}
    assert programs() == ["left", "right", "toy"]
    assert len(machine.compiles("toy.cpp")) == 1


def test_little_memory_means_one_compiler(monkeypatch):
    memory = psutil.virtual_memory()._replace(available=2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert builder._compilers_at_once() == 1


def test_four_processes_on_a_cold_cache_download_and_compile_once(machine):
    machine.while_downloading("sleep 0.5")
    machine.while_compiling("sleep 1")
    four = [machine.start_compiling() for _ in range(4)]
    printed = [process.communicate(timeout=120) for process in four]
    assert {out for out, _ in printed} == {f"{executable('toy')}\n"}, printed
    assert len(machine.log("downloads")) == 1
    assert len(machine.compiles("toy.cpp")) == len(machine.compiles("main.cpp")) == 1


# Executables in the wheel


@pytest.fixture
def shipped(machine, monkeypatch):
    use_cpu(monkeypatch, v3=True)
    relative = executable("toy").relative_to(machine.cache / "builds")
    (machine.cache / "builds").rename(resources.PRECOMPILED)
    shutil.rmtree(machine.cache)
    return resources.PRECOMPILED / relative


def test_a_shipped_executable_needs_no_cache_or_download(machine, shipped, monkeypatch):
    monkeypatch.setenv("RTSTAN_NO_DOWNLOAD", "1")
    assert setup() == {"toy": shipped}
    assert not machine.cache.exists()


@pytest.mark.parametrize("obstacle", ["older CPU", "edited source", "not executable"])
def test_a_shipped_executable_that_does_not_fit_is_rebuilt(machine, shipped, monkeypatch, obstacle):
    if obstacle == "older CPU":
        use_cpu(monkeypatch, v3=False)
    elif obstacle == "edited source":
        machine.write(machine.stan / "functions" / "used.stan", "// edited")
    else:
        shipped.chmod(0o644)
    assert executable("toy").is_relative_to(machine.cache)


# Faults


@pytest.mark.parametrize(
    ("program", "message"),
    [("toi", "Did you mean 'toy'"), ("absent.stan", "absent.stan does not exist")],
)
def test_an_unknown_program_is_named(machine, program, message):
    with pytest.raises(ToolchainError, match=message):
        executable(program)


@pytest.mark.parametrize("included", ["functions/absent.stan", "../stan/toy.stan"])
def test_an_include_must_be_in_the_stan_folder_or_beside_the_program(machine, included):
    program = machine.write(machine.home / "mine.stan", f"#include {included}")
    with pytest.raises(ToolchainError, match=f"includes {included}"):
        executable(program)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("echo error: no such type; exit 1", r"g\+\+ stopped with status 1.\nerror: no such type"),
        ("echo Killed signal terminated program cc1plus; exit 1", "too little memory"),
        ("echo fatal error: No space left on device; exit 1", "is full.*RTSTAN_CACHE"),
        ("yes error | head -n 100000; exit 1", r"\A[\s\S]{,5000}\Z"),
    ],
    ids=["error", "out of memory", "full disk", "flood"],
)
def test_a_failed_compile_is_one_error(machine, trouble, message):
    machine.while_compiling(trouble)
    with pytest.raises(ToolchainError, match=message):
        executable("toy")
    assert_nothing_half_written(machine)


def test_one_failed_compile_stops_the_others(machine, monkeypatch):
    monkeypatch.setattr(builder, "_compilers_at_once", lambda: 2)
    fail_later = 'until [ -s "$MACHINE/stalled.log" ]; do sleep 0.05; done; exit 1'
    machine.while_compiling(f'case "$*" in *main.cpp*) {machine.STALL} ;; *) {fail_later} ;; esac')
    with pytest.raises(ToolchainError):
        executable("toy")
    [stalled] = machine.log("stalled")
    assert machine.survivors(p for p in psutil.process_iter() if p.pid == int(stalled)) == []


def test_a_disk_that_fills_while_publishing(machine, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fail)
        with pytest.raises(ToolchainError, match="is full"):
            executable("toy")
    assert_nothing_half_written(machine)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_an_interruption_stops_the_whole_compiler(machine, interruption):
    machine.while_compiling(machine.STALL)
    process = machine.start_compiling()
    descendants = machine.wait_until_stalled(process)
    process.send_signal(interruption)
    assert "compiling toy" in process.communicate(timeout=30)[1]
    assert process.returncode != 0
    assert len(descendants) >= 2
    assert machine.survivors(descendants) == []
    assert_nothing_half_written(machine)


def test_a_killed_process_leaves_no_lock_and_its_litter_is_swept(machine):
    machine.while_compiling(machine.STALL)
    process = machine.start_compiling()
    machine.wait_until_stalled(process)
    processes._kill_tree(process.pid)
    process.wait()
    [litter] = machine.cache.glob("work/*")
    os.utime(litter, (time.time() - 2 * 86400,) * 2)
    machine.while_compiling("")
    assert output_of(executable("toy")) == "built\n"
    assert not litter.exists()


def test_nothing_is_written_in_the_package_or_the_users_cmdstan(machine, monkeypatch):
    machine.install_compiler()
    cmdstan = machine.install_cmdstan(machine.root / "mine")
    monkeypatch.setenv("CMDSTAN", str(cmdstan))
    before = listing(cmdstan), listing(machine.stan), listing(machine.home)
    assert executable("toy").is_relative_to(machine.cache)
    assert (listing(cmdstan), listing(machine.stan), listing(machine.home)) == before


@pytest.fixture
def spare_cache(machine, monkeypatch):
    """Where the cache goes when not even root can write in the home folder, which is a file."""
    monkeypatch.delenv("RTSTAN_CACHE")
    monkeypatch.setenv("HOME", str(machine.write(machine.root / "read-only")))
    return machine.root / "tmp" / f"rtstan-{os.getuid()}"


def test_a_read_only_home_falls_back_to_a_private_folder(machine, spare_cache, capsys):
    built = executable("toy")
    assert built.is_relative_to(spare_cache)
    assert spare_cache.stat().st_mode & 0o777 == 0o700
    assert capsys.readouterr().err.count(f"so using {spare_cache};") == 1
    assert executable("toy") == built
    assert len(machine.compiles("toy.cpp")) == 1


def test_a_spare_cache_that_others_can_write_to_is_not_trusted(spare_cache):
    executable("toy")
    spare_cache.chmod(0o777)
    with pytest.raises(ToolchainError, match="Set RTSTAN_CACHE"):
        executable("toy")


# With the real toolchain


def test_stanc_reports_memory_patterns(tmp_path):
    (tmp_path / "normal.stan").write_text(NORMAL)
    assert "vector[2] x: SoA" in memory_patterns(tmp_path / "normal.stan")


def test_a_stan_error_names_the_included_file_and_line(tmp_path):
    (tmp_path / "wrong.stan").write_text("model {\n#include part.stan\n}\n")
    (tmp_path / "part.stan").write_text("\ntarget += undeclared;\n")
    with pytest.raises(ToolchainError, match=r"(?s)part.stan.{,5}line 2.*undeclared"):
        executable(tmp_path / "wrong.stan")


def test_a_real_build_among_spaces_and_accents_runs_after_being_moved(tmp_path, monkeypatch):
    program = tmp_path / "mön modèle 1.stan"
    program.write_text(NORMAL)
    usual = executable(program).parent
    monkeypatch.setenv("CMDSTAN", str(find_toolchain().cmdstan))
    monkeypatch.setenv("RTSTAN_CACHE", str(tmp_path / "my cäche, 日本"))
    monkeypatch.setenv("RTSTAN_NO_DOWNLOAD", "1")
    folder = tmp_path / "my cäche, 日本" / "builds" / usual.parent.name / usual.name
    folder.mkdir(parents=True)
    for reusable in [usual / "main.o", *usual.glob("lib*")]:  # this saves a minute
        shutil.copy(reusable, folder)

    built = executable(program)
    assert built.is_relative_to(tmp_path)
    moved = built.parent.rename(tmp_path / "moved") / built.name
    printed = output_of(moved, "diagnose", "output", f"file={tmp_path / 'out.csv'}")
    assert "Log probability" in printed
