"""Opening a saved fit."""

from os import PathLike

from rtstan import migration, storage
from rtstan.errors import InputError
from rtstan.fit import DATASETS, Fit
from rtstan.migration.format_2 import from_format_2
from rtstan.migration.integrity import is_consistent
from rtstan.models.base import Model
from rtstan.models.cyclic.model import CyclicRace
from rtstan.models.decomposition.model import Decomposition
from rtstan.models.family.model import FAMILY_MODELS
from rtstan.trials import Trials

MODELS: dict[str, type[Model]] = {
    **FAMILY_MODELS,
    **{model.__name__: model for model in (CyclicRace, Decomposition)},
}


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, on any machine. No code from the file is run."""
    contents = storage.read(path)
    try:
        if contents.format == 1:
            if not is_consistent(contents):
                raise storage.damaged(path)
            contents = migration.from_format_1(contents)
        if contents.format <= 2:
            contents = from_format_2(contents)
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
        **{name: contents.datasets[name] for name in DATASETS},
        settings=attributes["settings"],
        run=attributes["run"],
        tables=contents.tables["tables"],
        learned=attributes["learned"],
        stages={name: _fit(stage) for name, stage in contents.stages.items()},
    )
