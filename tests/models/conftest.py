import numpy as np
import pandas as pd
import pytest

from rtstan.trials import Trials


@pytest.fixture(scope="session")
def bare_trials():
    """Make `Trials` straight from arrays, with RTs that no experiment would give."""

    def make(rt, response, n=2, subject=None, right=0, **more):
        rt, response = np.asarray(rt, dtype=float), np.asarray(response)
        subject = np.zeros(len(rt), dtype=np.int64) if subject is None else subject
        if more.get("deadline") is not None:
            more["deadline"] = np.full(len(rt), more["deadline"])
        has_right = n > 1 and right is not None
        return Trials(
            table=pd.DataFrame({"rt": rt}),
            subject=subject,
            subjects=tuple(f"s{j}" for j in range(subject.max() + 1)),
            rt=rt,
            accumulators=tuple("abcd"[:n]),
            response=response,
            correct_response=np.full(len(rt), right) if has_right else None,
            kind="choice" if has_right else "response" if n > 1 else "simple",
            trial=np.arange(len(rt)) + 1,
            unit="s",
            **more,
        )

    return make
