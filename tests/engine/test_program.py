import pytest

import rtstan
from rtstan.engine import program


def test_a_failure_shows_only_the_end_of_what_stan_said(monkeypatch):
    def fail(*arguments):
        rejected = f"\tException: {'x' * 5000}\n" * 1000
        raise RuntimeError(f"{rejected}Error: the last\nCommand and output files: a.csv")

    monkeypatch.setattr(program, "Program", fail)
    with (
        pytest.raises(rtstan.SamplingError, match=r"Error: the last$") as caught,
        program.open_program("race", {}),
    ):
        pass
    assert len(str(caught.value)) < 1000
