"""A pretend machine: shell scripts for stanc and the compiler, and a rattler that copies files."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import pytest

from rtstan import resources

STANC = """
for argument; do case $argument in --o=*) output=${argument#--o=} ;; esac; done
[ -z "$output" ] || cp "$argument" "$output"
"""

# It logs its arguments, and runs the `trouble` script while it compiles anything but the probe.
COMPILER = """
case "$*" in *-print-file-name=*) echo specs; exit ;; esac
for output; do :; done
echo "$*" >> "$MACHINE/compiler.log"
echo '#!/bin/sh' > "$output"
case "$*" in *probe.o*) ;; *" -c "*) . "$MACHINE/trouble" ;; esac
echo 'echo built' >> "$output"
chmod +x "$output"
"""

RATTLER = """
import os, shutil, subprocess
MACHINE = os.environ["MACHINE"]

class VirtualPackage:
    detect = list

def Gateway(cache_dir):
    pass

async def solve(channels, specs, **options):
    with open(f"{MACHINE}/downloads.log", "a") as log:
        print(*channels, *specs, file=log)

async def install(records, prefix, **options):
    shutil.copytree(f"{MACHINE}/conda-forge", prefix)
    done = subprocess.run(["/bin/sh", f"{MACHINE}/network"], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
"""


class Machine:
    """Has no CmdStan, no compiler and an empty cache until a test gives it some."""

    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.cache = root / "cache"
        self.stan = root / "stan"
        self.started = []
        for folder in ("home", "tmp", "path"):
            (root / folder).mkdir()
        self.write(root / "python" / "rattler.py", RATTLER)
        self.write(self.stan / "toy.stan", "#include functions/used.stan\nmodel {}")
        self.write(self.stan / "functions" / "used.stan", "// used")
        self.install_conda(root / "conda-forge")
        self.while_compiling("")
        self.while_downloading("")

    def write(self, path, text=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def script(self, path, body):
        self.write(path, f"#!/bin/sh\nPATH={os.defpath}\n{body}").chmod(0o755)
        return path

    def while_compiling(self, commands):
        self.script(self.root / "trouble", commands)

    def while_downloading(self, commands):
        self.script(self.root / "network", commands)

    def install_compiler(self, name="g++"):
        return self.script(self.root / "path" / name, COMPILER)

    def install_cmdstan(self, folder, version="2.39.0"):
        self.write(folder / "makefile", f"CMDSTAN_VERSION := {version}\n")
        self.write(folder / "stan/lib/stan_math/lib/tbb/libtbb.so.2")
        self.script(folder / "bin" / "stanc", STANC)
        return folder

    def install_conda(self, prefix):
        (prefix / "conda-meta").mkdir(parents=True)
        self.write(prefix / "lib" / "libtbb.so.12")
        self.write(prefix / "lib" / "libstdc++.so.6")
        self.script(prefix / "bin" / "x86_64-conda-linux-gnu-g++", COMPILER)
        return self.install_cmdstan(prefix / "bin" / "cmdstan")

    def log(self, name):
        path = self.root / f"{name}.log"
        return path.read_text().splitlines() if path.exists() else []

    def compiles(self, source):
        """The compiler's command lines that named this file."""
        return [line for line in self.log("compiler") if source in line]

    def start_python(self, code):
        """Another process on this machine, which takes Ctrl-C as an interactive one does."""
        preamble = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        process = subprocess.Popen(
            [sys.executable, "-c", preamble + code],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def start_compiling(self):
        toy = str(self.stan / "toy.stan")
        return self.start_python(
            "import pathlib, rtstan.resources, rtstan.engine.compiler as compiler\n"
            f"rtstan.resources.STAN = pathlib.Path({toy!r}).parent\n"
            f"print(compiler.executable({toy!r}))"
        )

    # Commands that stall in a grandchild, as a compiler's driver does.
    STALL = 'sleep 60 & echo $! >> "$MACHINE/stalled.log"; wait'

    def wait_until_stalled(self, process):
        """The descendants of `process`, once one of them has run `STALL`."""
        deadline = time.monotonic() + 60
        while not self.log("stalled"):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return psutil.Process(process.pid).children(recursive=True)

    def survivors(self, processes):
        alive = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("the pretend toolchain is made of shell scripts")
    machine = Machine(tmp_path)
    for name in ("CMDSTAN", "CONDA_PREFIX", "CXX", "RTSTAN_NO_DOWNLOAD", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MACHINE", str(tmp_path))
    monkeypatch.setenv("HOME", str(machine.home))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "python"), prepend=os.pathsep)
    monkeypatch.setenv("RTSTAN_CACHE", str(machine.cache))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(resources, "STAN", machine.stan)
    monkeypatch.setattr(resources, "PRECOMPILED", tmp_path / "precompiled")
    yield machine
    for process in machine.started:
        process.terminate()
        process.communicate()
