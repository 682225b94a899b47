import json

import numpy as np
import pandas as pd
import pytest

from rtstan.errors import InputError
from rtstan.trials import Trials


def test_predictors(table, read):
    trials = read(table.assign(day=1), session="day")
    first = trials.predictors(["subject", "trial", "session", "contrast"]).iloc[0]
    assert first.tolist() == ["007", 1, "1", 0.25]
    assert set(trials.names) == {*table, "day", "subject", "trial", "session"}
    assert trials.outcome_columns == ("rt", "key")
    with pytest.raises(InputError, match="Did you mean 'contrast'"):
        trials.predictors(["contrst"])


def test_an_undeclared_trial_column_is_refused_only_if_it_differs(table, read):
    assert read(table.assign(trial=[*range(1, 21)] * 2)).predictors(["trial"])["trial"].max() == 20
    trials = read(table.assign(trial=[*range(20)] * 2))
    with pytest.raises(InputError, match=r"trial='trial'.*trial_position"):
        trials.predictors(["trial"])
    assert trials.predictors(["trial_position"])["trial_position"].max() == 20


def test_take(table, read):
    trials = read(table, deadline=2)
    second = trials.take((trials.subject == 1) & (trials.trial > 18))
    assert (second.subjects, second.subject.tolist()) == (("012",), [0, 0])
    assert (second.trial.tolist(), len(second.deadline)) == ([19, 20], 2)
    assert second.table["rt"].to_dict() == {0: table["rt"][38], 1: table["rt"][39]}
    assert trials.take([30, 2]).rt.tolist() == table["rt"][[2, 30]].tolist()
    assert len(trials.take([])) == 0


def test_with_outcomes_leaves_nothing_stale(table, read):
    table["rt"] *= 1000
    trials = read(table, correct="ok", deadline=2000)
    new = trials.with_outcomes([np.nan] + [0.1234567] * 39, [-1] + [1] * 39)
    assert new.rt[1] == 0.123457
    assert new.table.loc[1, ["rt", "key", "ok"]].tolist() == [123.457, "right", 1]
    assert new.table.loc[0, ["rt", "key"]].isna().all()
    assert new.table["ok"].tolist() == [0, 1] * 20
    assert trials.table["key"].tolist() == table["key"].tolist()
    scored = read(table, correct="ok == 1").with_outcomes(new.rt, new.response)
    assert scored.table["ok"].isna().all()
    with pytest.raises(InputError, match="no response"):
        trials.with_outcomes(new.rt, trials.response)


@pytest.mark.parametrize(
    "arguments",
    [
        {"correct_response": None},
        {
            "deadline": np.int64(2),
            "truncated": (0.2, np.inf),
            "session": "cue",
            "keep": "contrast < 2",
        },
    ],
)
def test_round_trip(arguments, table, read):
    trials = read(table, **arguments)
    tables, attributes = trials.to_tables()
    back = Trials.from_tables(tables, json.loads(json.dumps(attributes, allow_nan=False)))
    for name, value in vars(trials).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(back, name), value)
        elif isinstance(value, np.ndarray):
            np.testing.assert_array_equal(getattr(back, name), value, strict=True)
        else:
            assert getattr(back, name) == value
