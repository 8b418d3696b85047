"""The estimator's parameters, checked."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from sklearn.utils import check_random_state

from tercet.errors import TercetError, require_choice, require_positive

_CHOICES = {
    "effort": ("quick", "standard", "thorough"),
    "method": ("auto", "mclmc", "sghmc", "psgld", "bbb", "laplace", "dropout", "none"),
    "noise": ("averaged", "fixed"),
    "target_scale": ("linear", "log"),
}


@dataclass(frozen=True)
class Settings:
    """What every temperature of a fit shares."""

    effort: str
    method: str
    noise: str
    log: bool
    seed: int
    n_jobs: int | None
    verbose: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        check_parameters(model)
        seed = check_random_state(model.random_state).randint(2**31)
        log = model.target_scale == "log"
        return cls(model.effort, model.method, model.noise, log, seed, model.n_jobs, model.verbose)


def check_parameters(model: Any) -> None:
    for name, choices in _CHOICES.items():
        require_choice(name, getattr(model, name), choices)
    require_positive("temperature", model.temperature)
    if model.n_jobs is not None and not (isinstance(model.n_jobs, Integral) and model.n_jobs):
        raise TercetError(f"n_jobs must be a whole number other than 0; got {model.n_jobs!r}")
    if model.verbose != "auto" and not isinstance(model.verbose, Integral):
        raise TercetError(f"verbose must be 'auto', True or False; got {model.verbose!r}")
