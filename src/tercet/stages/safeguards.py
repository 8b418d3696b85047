"""Which rows judge each stage, when its network is large enough to learn its rows by heart."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tercet.errors import TercetError
from tercet.inference.noise_level import best_noise_factor, held_out_noise_factor
from tercet.inference.posteriors import by_draw
from tercet.likelihoods import Likelihood, Outputs
from tercet.training.batch import Batch, Loader
from tercet.training.feed import Feed, Survey
from tercet.training.holdout import HeldOut, SetAside
from tercet.training.state import Safeguards

# With d parameters and n targets, training residuals understate the noise variance by d / n. Up
# to an eighth, a 90% interval still covers 87%.
_TARGETS_PER_PARAMETER = 8
# So small a model is a textbook regression, and is taken as that while it has rows to spare.
_FEW_PARAMETERS = 20
FEWEST_ROWS = 16  # of which three can be set aside


@dataclass(frozen=True)
class StageRows:
    """What a stage learns from and is judged by.

    Attributes:
        held_out: None if the stage is not safeguarded, or has no need to be.
        safeguards: What the run knows once the stage has finished.
    """

    feed: Feed
    held_out: HeldOut | None
    safeguards: Safeguards

    def describe(self) -> str:
        if self.held_out is None:
            return NOT_JUDGED
        return f"on {len(self.held_out)} unseen rows"


NOT_JUDGED = "off (as with safeguard=False)"


def row_count(feed: Feed) -> int:
    """The training rows, of which a loader that subsamples delivers only some in an epoch."""
    return int(getattr(feed.loader, "dataset_size", feed.survey.rows))


def can_overfit(parameters: Any, feed: Feed) -> bool:
    size = sum(leaf.size for leaf in jax.tree.leaves(parameters))
    targets = row_count(feed) * feed.survey.sample.targets[0].size
    return size > max(targets / _TARGETS_PER_PARAMETER, min(_FEW_PARAMETERS, targets / 2))


def unseen_rows(
    feed: Feed, loaders: Iterable[Loader | None], known: Safeguards, may_set_aside: bool
) -> StageRows:
    """The first true validation split among `loaders`, or else rows set aside from training."""
    for loader in {id(each): each for each in loaders if each is not None}.values():
        if (held_out := HeldOut.validating(loader, feed)) is not None:
            return StageRows(feed, held_out, known)
    set_aside = known.set_aside or (SetAside.of(feed) if may_set_aside else None)
    if set_aside is not None:
        rest, held_out = set_aside.split(feed)
        if len(held_out):
            return StageRows(rest, held_out, replace(known, set_aside=set_aside))
    return StageRows(feed, None, known)


def no_unseen_rows(stage: str) -> TercetError:
    return TercetError(
        f"{stage} stage: the mean network is large enough to overfit its rows, so the noise must "
        "be measured on rows that it has never seen, and there are none. Give some as the "
        "loader's 'validation' split, as validation_loader, or as a StagedNetwork's validation=. "
        "If you have seen to this yourself, pass safeguard=False"
    )


def noise_factor(
    noise: Likelihood, rows: Batch, draws: Outputs, survey: Survey, *, unseen: bool
) -> np.ndarray:
    """The factor, for each output, under which the noise and the draws together fit the rows.

    `draws` are laid out as `FinitePosterior.by_row` gives them.
    """
    rows, draws = by_output((rows, draws), rows.targets.ndim, survey)
    find = held_out_noise_factor if unseen else best_noise_factor
    return find(noise, by_draw(draws), rows.observation, rows.sample_weight)


def by_output(arrays: Any, rank: int, survey: Survey) -> Any:
    """Make each step of a sequence a row, in arrays that begin with the targets' `rank` axes."""
    shape = output_shape(survey)
    return jax.tree.map(lambda array: array.reshape(-1, *shape, *array.shape[rank:]), arrays)


def output_shape(survey: Survey) -> tuple[int, ...]:
    """The targets' last axis, unless that is their rows or a sequence's steps."""
    shape = survey.sample.targets.shape[1:]
    return () if survey.ragged_targets and len(shape) == 1 else shape[-1:]
