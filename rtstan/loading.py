"""Opening a saved fit."""

from os import PathLike

from rtstan import format1, storage
from rtstan.errors import InputError
from rtstan.fit import Fit
from rtstan.models.cyclic.model import CyclicRace
from rtstan.models.decomposition.model import Decomposition
from rtstan.models.race.model import Race
from rtstan.trials import Trials

MODELS = {model.__name__: model for model in [CyclicRace, Decomposition, Race]}


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, on any machine. No code from the file is run."""
    contents = storage.read(path)
    try:
        if contents.format == 1:
            if not format1.is_consistent(contents):
                raise storage.damaged(path)
            contents = format1.with_declared_columns(contents)
        fit = _fit(contents)
        labels = fit.structure.labels()
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: it does not describe a model ({error}).") from error
    for name, expected in labels.items():
        if name not in fit.posterior.coords or list(fit.posterior[name].values) != list(expected):
            raise InputError(f"{path} is damaged: its draws' {name} does not match its model.")
    return fit


def _fit(contents: storage.Contents) -> Fit:
    attributes = contents.attributes
    model = MODELS[attributes["model"]](**attributes["arguments"])
    return model.fit_type(
        model=model,
        trials=Trials.from_tables(contents.tables["trials"], attributes["trials"]),
        posterior=contents.datasets["posterior"],
        sample_stats=contents.datasets["sample_stats"],
        run=attributes["run"],
        tables=contents.tables["tables"],
        learned=attributes["learned"],
        stages={name: _fit(stage) for name, stage in contents.stages.items()},
    )
