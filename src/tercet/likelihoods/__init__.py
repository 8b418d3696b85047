"""What a network's outputs say about a recorded value. Pass one to a stage as `likelihood=`.

`Normal`, `Student` and `NormalMixture` are kinds of noise. `Warped`, `Bounded` and `Rounded` wrap
one, in any order, and say how a noisy value is recorded: unwarped, then clipped, then rounded.

>>> count = Rounded(Bounded(Warped(NormalMixture(), Log(origin=-1)), low=0), step=1)
>>> count.shape_size
6
"""

from tercet.likelihoods.base import Likelihood, Outputs
from tercet.likelihoods.bounded import Bounded
from tercet.likelihoods.hurdle import Hurdle
from tercet.likelihoods.normal import Normal
from tercet.likelihoods.normal_mixture import NormalMixture
from tercet.likelihoods.rounded import Rounded
from tercet.likelihoods.student import Student
from tercet.likelihoods.warped import Standardised, Warped
from tercet.predictive.warps import Asinh, Log, Logit, Straightened, Warp

__all__ = [
    "Asinh",
    "Bounded",
    "Hurdle",
    "Likelihood",
    "Log",
    "Logit",
    "Normal",
    "NormalMixture",
    "Outputs",
    "Rounded",
    "Standardised",
    "Straightened",
    "Student",
    "Warp",
    "Warped",
]
