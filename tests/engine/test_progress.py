import threading

import pytest

from rtstan.engine import progress
from rtstan.engine.options import Options


@pytest.mark.parametrize(("given", "logs"), [(None, True), (False, False), (True, False)])
def test_only_a_fit_with_no_bars_that_was_not_silenced_logs_as_it_runs(given, logs, monkeypatch):
    logged = threading.Event()
    monkeypatch.setattr(progress, "SECONDS", 0.001)
    monkeypatch.setattr(progress, "announce", lambda _: logged.set())
    before = set(threading.enumerate())
    with progress.heartbeat(Options.of(progress=given)):
        assert bool(set(threading.enumerate()) - before) == logs
        assert not logs or logged.wait(60)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(("given", "lines"), [(None, 1), (False, 0), (True, 2)])
def test_a_restart_is_logged_outside_a_terminal(given, lines, capsys):
    options = Options.of(progress=given)
    options.tell("finding rough values")
    options.log("the chains restart")
    assert len(capsys.readouterr().err.splitlines()) == lines
