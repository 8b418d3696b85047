"""What a fit takes its target to be: the settings of its likelihood."""

from dataclasses import dataclass
from functools import cached_property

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

NOISES: dict[str, Likelihood] = {
    "normal": Normal(),
    "mixture": NormalMixture(limit=2.0),  # twice the target's own variance
    "unlimited mixture": NormalMixture(),  # of format 2
}
_SCALES = {Log: "a log scale", Logit: "a logit scale", Asinh: "a signed log scale"}


@dataclass(frozen=True, kw_only=True)
class Assumption:
    """y = round(clip(warp.inverse(centre + sd * z))), where z has `noise` around the networks.

    Attributes:
        noise: A key of `NOISES`.
        low, high, hurdle: As in `Bounded`.
        step, origin: As in `Rounded`; a step of 0 is no rounding.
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

    @cached_property
    def likelihood(self) -> Likelihood:
        built: Likelihood = Standardised(NOISES[self.noise], self.centre, self.sd)
        if self.warp is not None:
            built = Warped(built, self.warp)
        if self.low is not None or self.high is not None:
            built = Bounded(built, self.low, self.high, self.hurdle)
        return Rounded(built, self.step, self.origin) if self.step else built

    @property
    def sentence(self) -> str:
        """
        >>> Assumption(noise="mixture", warp=Log(-1), low=0, hurdle="low", step=1).sentence
        'The target is taken to be a whole number, at least 0 and often exactly 0, with skewed or heavy-tailed noise on a log scale.'
        """  # noqa: E501
        kind = "a number" if not self.step else f"a number in steps of {self.step:g}"
        kind = "a whole number" if self.step == 1 and self.origin % 1 == 0 else kind
        limits = self.likelihood.recording.describe_support() or "with no bounds"
        atoms = {None: [], "low": [self.low], "high": [self.high], "both": [self.low, self.high]}
        if piles := atoms[self.hurdle]:
            limits += " and often exactly " + " or ".join(f"{pile:g}" for pile in piles)
        noise = "Gaussian noise" if self.noise == "normal" else "skewed or heavy-tailed noise"
        curve = self.warp.curve if isinstance(self.warp, Straightened) else self.warp
        scale = f" on {_SCALES[type(curve)]}" if curve else ""
        return f"The target is taken to be {kind}, {limits}, with {noise}{scale}."
