"""What a fit takes its target to be: the settings of its likelihood, and what the user knows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tercet.likelihoods import (
    Asinh,
    Bounded,
    Likelihood,
    Log,
    Logit,
    Normal,
    NormalMixture,
    Rounded,
    Standardised,
    Straightened,
    Warp,
    Warped,
)
from tercet.rows import Rows
from tercet.terms.exposure import Exposure
from tercet.terms.monotone import Monotone
from tercet.terms.prior_mean import PriorMean

NOISES: dict[str, Likelihood] = {
    "normal": Normal(),
    "skewed mixture": NormalMixture(limit=2.0, reach=0.25),  # twice the target's own variance
    "mixture": NormalMixture(limit=2.0),  # of the first files of format 3
    "unlimited mixture": NormalMixture(),  # of format 2
}
_ON_A_SCALE = {
    Log: "tends to grow with the target",
    Logit: "tends to shrink near the bounds",
    Asinh: "tends to grow far from the usual values",
}


@dataclass(frozen=True, kw_only=True)
class Assumption:
    """y = round(clip(warp.inverse(centre + sd * z))), where z has `noise` around the networks.

    Attributes:
        noise: A key of `NOISES`.
        low, high, hurdle: As in `Bounded`.
        step, origin: As in `Rounded`; a step of 0 is no rounding.
        exposure: If there is one, its likelihood stands for the noise, and z is a log mean.
        known_errors: Whether the noise is only what the readings' known errors left over.
    """

    noise: str = "normal"
    centre: float = 0.0
    sd: float = 1.0
    warp: Warp | None = None
    low: float | None = None
    high: float | None = None
    hurdle: str | None = None
    step: float = 0.0
    origin: float = 0.0
    exposure: Exposure | None = None
    prior_mean: PriorMean | None = None
    monotone: Monotone | None = None
    known_errors: bool = False

    @cached_property
    def likelihood(self) -> Likelihood:
        built: Likelihood = Standardised(NOISES[self.noise], self.centre, self.sd)
        if self.exposure is not None:
            built = self.exposure.likelihood
        if self.warp is not None:
            built = Warped(built, self.warp)
        if self.low is not None or self.high is not None:
            built = Bounded(built, self.low, self.high, self.hurdle)
        return Rounded(built, self.step, self.origin) if self.step else built

    @property
    def is_curved(self) -> bool:
        """Whether the target may grow exponentially with a member's mean."""
        return self.warp is not None or self.exposure is not None

    def offset(self, values: np.ndarray) -> np.ndarray | None:
        """The known part of the mean at encoded rows, on the networks' scale."""
        formula = None if self.prior_mean is None else self.prior_mean(values)
        if self.exposure is not None:
            return self.exposure.offset(values) + (0 if formula is None else np.log(formula))
        return None if formula is None else self.likelihood.to_networks_scale(formula)

    def with_terms(self, rows: Rows) -> Rows:
        """Encoded rows, with what the terms read of them."""
        error_variance = None
        if self.known_errors and rows.y_sd is not None:  # on a log scale, to first order
            slope = 1 if self.warp is None else np.exp(self.warp.log_slope(rows.y))
            error_variance = (rows.y_sd * slope / self.sd) ** 2
        places = self.monotone and self.monotone.places(rows.inputs)
        offset = self.offset(rows.inputs)
        return replace(rows, offset=offset, places=places, error_variance=error_variance)

    def left_to_members(self, rows: Rows) -> np.ndarray:
        """The targets of encoded rows on the networks' scale, less the known part of the mean."""
        if (offset := self.offset(rows.inputs)) is None:
            return self.likelihood.to_networks_scale(rows.y)
        if self.exposure is None:
            return self.likelihood.to_networks_scale(rows.y) - offset
        half = (self.exposure.size or 1) / 2  # of an event, so that a zero has a logarithm
        return np.log((rows.y + half) / (np.exp(offset) + half))

    @property
    def sentence(self) -> str:
        """
        >>> print(*Assumption(warp=Log(-1), low=0, hurdle="low").sentence.split(". "), sep=".\\n")
        The target is taken to be a number, at least 0 and often exactly 0.
        Its noise tends to grow with the target.
        """
        if self.exposure is not None:
            return self.exposure.sentence
        kind = "a number" if not self.step else f"a number in steps of {self.step:g}"
        kind = "a whole number" if self.step == 1 and self.origin % 1 == 0 else kind
        limits = self.likelihood.recording.describe_support()
        atoms = {None: [], "low": [self.low], "high": [self.high], "both": [self.low, self.high]}
        if piles := atoms[self.hurdle]:
            limits += " and often exactly " + " or ".join(f"{pile:g}" for pile in piles)
        habits = [] if self.noise == "normal" else ["may be skewed or now and then large"]
        curve = self.warp.curve if isinstance(self.warp, Straightened) else self.warp
        habits += [_ON_A_SCALE[type(curve)]] if curve else []
        noise = ", and ".join(habits) or "follows a normal distribution"
        errors = ", beyond each reading's known error," * self.known_errors
        values = f"{kind}, {limits}" if limits else kind
        return f"The target is taken to be {values}. Its noise{errors} {noise}."
