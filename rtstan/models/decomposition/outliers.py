"""Where a decomposition's outliers fall, and the data that neither of its methods can use."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design import Dirichlet, Prior
from rtstan.errors import InputError
from rtstan.models.decomposition.variational import LEAST_TRIALS
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.mixture import OMISSION_CONCENTRATION, SHARES_PRIOR, Mixture, given_shares
from rtstan.trials import Trials
from rtstan.trials.wording import count, option, some

MIXTURE = Mixture((10, 0.5), pooled=True, slow="uniform", slow_name="outlier_share")


class Outliers(Contaminants):
    """Uniform contaminants that end at each trial's own deadline, where there is one."""

    def uniform_limit(self, trials: Trials, subject: Ints) -> Floats:
        if trials.deadline is None:
            return super().uniform_limit(trials, subject)
        return trials.deadline


def with_omission_prior(
    priors: Mapping[str, Prior | str], trials: Trials
) -> Mapping[str, Prior | str]:
    """A prior on the shares may leave out that of omissions, which then has its default."""
    prior = given_shares(priors)
    if trials.keeps_omissions and isinstance(prior, Dirichlet) and len(prior.arguments) == 2:
        return {**priors, SHARES_PRIOR: Dirichlet(*prior.arguments, OMISSION_CONCENTRATION)}
    return priors


def outlier_limit(trials: Trials) -> Floats:
    """The paper's t_max for each fitted trial, in seconds."""
    if trials.deadline is None:
        return pd.Series(trials.rt).groupby(trials.subject).transform("max").to_numpy()
    return trials.deadline


def outliers_in_words(trials: Trials) -> str:
    limit = outlier_limit(trials) * trials.per_second
    span = " to ".join(dict.fromkeys(f"{x:g}" for x in (limit.min(), limit.max())))
    if trials.deadline is not None:
        return f"Outliers are uniform from 0 to the deadline ({span} {trials.unit})."
    return (
        "No deadline was given, so outliers are uniform from 0 to each subject's slowest RT "
        f"({span} {trials.unit})."
    )


def check_decomposable(trials: Trials) -> None:
    if trials.nogo is not None:
        raise InputError(
            "A decomposition has no account of withheld responses. Select the go trials with "
            f"{option('keep')}, and leave out {option('nogo')}."
        )
    answered = np.bincount(trials.subject, np.isfinite(trials.rt)).astype(int)
    if len(few := np.flatnonzero(answered < LEAST_TRIALS)):
        raise InputError(
            f"A decomposition needs at least {LEAST_TRIALS} trials with an RT from each subject. "
            f"{count(len(few), 'subject')} had fewer: {some(trials.subjects[j] for j in few)} (as "
            f"few as {answered.min()}). Leave them out with {option('keep')}."
        )
