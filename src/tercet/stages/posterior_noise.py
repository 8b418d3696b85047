"""The level of the noise in a safeguarded posterior stage: at its start, and at its end."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.inference.family import ModelFamily
from tercet.inference.posteriors import FinitePosterior, Posterior, warm_start
from tercet.likelihoods import Outputs
from tercet.stages.safeguards import StageRows, noise_factor
from tercet.training.batch import Batch
from tercet.training.feed import with_predictions

_MOST_DRAWS = 64  # more would not change the level
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class NoiseLevel:
    """Tells the noise from the error of the mean, which the variance stage measured together."""

    rows: StageRows

    @property
    def may_fall(self) -> bool:
        """Noise that was learnt on rows of the caller's choosing, such as other machines', stands.

        Rows set aside at random may have close neighbours in training, and so seem too easy.
        """
        known = self.rows.safeguards
        return not (known.noise_from_other_rows and known.set_aside is not None)

    def started(self, family: ModelFamily) -> ModelFamily:
        """With the geometric mean of the warm start's squared errors on seen and on unseen rows.

        At a leverage h those are 1 - h and 1 / (1 - h) times the noise variance.
        """
        if self.rows.held_out is None or not self.may_fall:
            return family
        draws = warm_start(family)
        return family.with_noise_times(np.sqrt(self._unseen(draws) * self._seen(draws)))

    def fitted(self, posterior: Posterior, draws: FinitePosterior, sampled: bool) -> Posterior:
        """With the noise that makes its `draws` fit the unseen rows.

        If the doubt alone is too wide for them, the noise stops at the training rows' errors. A
        level that was `sampled` rests on far more rows, and falls only as far as these prove.
        """
        if self.rows.held_out is None:
            return posterior
        draws = draws.thinned(_MOST_DRAWS)
        factor = self._unseen(draws)
        if sampled:
            margin = _STANDARD_ERRORS * np.sqrt(2 / len(self.rows.held_out))  # of a log variance
            factor = np.maximum(factor, np.minimum(factor * np.exp(margin), 1))
        factor = np.maximum(factor, self._seen(draws) if self.may_fall else 1)
        return replace(posterior, family=posterior.family.with_noise_times(factor))

    def _unseen(self, draws: FinitePosterior) -> np.ndarray:
        assert self.rows.held_out is not None
        rows, outputs = self.rows.held_out.predicted(lambda batch: draws.by_row(batch.inputs))
        return self._factor(draws, rows, outputs, unseen=True)

    def _seen(self, draws: FinitePosterior) -> np.ndarray:
        """The factor for the draws' average alone, on a sample of the training rows."""
        sample = [self.rows.feed.survey.sample]
        rows, outputs = with_predictions(sample, lambda batch: draws.by_row(batch.inputs))
        average = (None if each is None else each.mean(-1, keepdims=True) for each in outputs)
        return self._factor(draws, rows, Outputs(*average), unseen=False)

    def _factor(
        self, draws: FinitePosterior, rows: Batch, outputs: Outputs, unseen: bool
    ) -> np.ndarray:
        noise = draws.family.likelihood.value.noise
        return noise_factor(noise, rows, outputs, self.rows.feed.survey, unseen=unseen)


def at_average_level(posterior: Posterior) -> Posterior:
    """Fix a level of the noise that was sampled beside the weights at its average."""
    family = posterior.family
    if not (family.infers_level and isinstance(posterior, FinitePosterior)):
        return posterior
    positions, levels = np.split(posterior.positions, [-family.level_size], axis=1)
    factor = np.exp(levels).mean(axis=0).reshape(family.level_shape)
    family = replace(family, infers_level=False).with_noise_times(factor)
    return replace(posterior, family=family, positions=positions)
