"""What a predictive is made of, for the checks and decisions that must look inside one."""

from collections.abc import Iterator

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.events import Events
from tercet.predictive.inflated import Inflated
from tercet.predictive.joined import Joined
from tercet.predictive.mixture import Mixed
from tercet.predictive.recorded import Recorded
from tercet.predictive.recording import Recording
from tercet.predictive.warps import Log, Straightened


def unrecorded(dist: Predictive) -> tuple[Predictive, Recording]:
    """The latent distribution, and how it is recorded: as it is, unless `dist` says otherwise."""
    return (dist.latent, dist.recording) if isinstance(dist, Recorded) else (dist, Recording())


def simple_parts(dist: Predictive) -> Predictive:
    """What is left without the recording, the atoms and the mixing, shaped `(..., *dist.shape)`."""
    dist, _ = unrecorded(dist)
    if isinstance(dist, Inflated):
        return simple_parts(dist.between)
    return simple_parts(dist.parts) if isinstance(dist, Mixed) else dist


def multiplies(dist: Predictive) -> bool:
    """Whether the model works on the target's logarithm, so that its inputs act as factors."""
    if isinstance(simple_parts(dist), Events):
        return True
    warp = unrecorded(dist)[1].warp
    return isinstance(warp.curve if isinstance(warp, Straightened) else warp, Log)


def kinds(dist: Predictive) -> np.ndarray:
    """A label for each element. Those of one label, taken together, have one step and bounds."""
    return dist.which if isinstance(dist, Joined) else np.zeros(dist.shape, int)


def by_kind(dist: Predictive) -> Iterator[tuple[np.ndarray, Predictive]]:
    """A mask for each of `kinds`, and the elements under it, along one axis."""
    labels = kinds(dist)
    for label in np.unique(labels):
        is_whole = len(dist.shape) == 1 and not isinstance(dist, Joined)
        yield labels == label, dist if is_whole else dist[labels == label]


def one_target(dist: Predictive, index: int) -> Predictive:
    return dist if len(dist.shape) == 1 else dist[:, index]
