"""What a predictive is made of, for the checks that must look inside one."""

import numpy as np

from tercet.predictive import Predictive, Recorded, Recording
from tercet.predictive.inflated import Inflated
from tercet.predictive.joined import Joined
from tercet.predictive.mixture import Mixed


def unrecorded(dist: Predictive) -> tuple[Predictive, Recording]:
    """The latent distribution, and how it is recorded: as it is, unless `dist` says otherwise."""
    return (dist.latent, dist.recording) if isinstance(dist, Recorded) else (dist, Recording())


def simple_parts(dist: Predictive) -> Predictive:
    """What is left without the recording, the atoms and the mixing, shaped `(..., *dist.shape)`."""
    dist, _ = unrecorded(dist)
    if isinstance(dist, Inflated):
        return simple_parts(dist.between)
    return simple_parts(dist.parts) if isinstance(dist, Mixed) else dist


def kinds(dist: Predictive) -> np.ndarray:
    """A label for each element. Those of one label, taken together, have one step and bounds."""
    return dist.which if isinstance(dist, Joined) else np.zeros(dist.shape, int)
