"""Doubt that grows away from the training rows, for any module and any inference method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from flax import nnx

from tercet.ensemble.distance import Distance
from tercet.ensemble.folds import GroupSplit
from tercet.inference.posteriors import FinitePosterior, pooled_predictive
from tercet.likelihoods import Likelihood, Normal, Outputs
from tercet.networks.features import hidden_features, input_features, reading_directions
from tercet.networks.functional import ModelPair, Network, named_leaves
from tercet.networks.inputs import Inputs, finite_arrays, row_count
from tercet.networks.rescaling import centre_and_spread, read_last_layer
from tercet.predictive import Predictive
from tercet.stages.safeguards import by_output, output_shape
from tercet.stages.saving import under
from tercet.training.batch import ArrayLoader, Batch
from tercet.training.feed import Feed, Survey
from tercet.training.holdout import HeldOut, read_rows
from tercet.training.observing import Observer

# The added sd, in sds of the target, is `_SLOPE` times the excess distance. It starts gently, over
# an excess of about `_ONSET`, since ordinary rows pass the usual distance now and then.
_SLOPE, _ONSET = 2.0, 0.2
# It levels off. Odd inputs that the network maps onto familiar features, such as a noisy image,
# are no worse than knowing nothing. Unfamiliar features can take the mean anywhere.
_HIGHEST = {"inputs": 1.0, "hidden": 5.0}
_FLAGGED_EXCESS = 0.1
# This share of the added variance widens each draw, or their mixture would be a comb of spikes.
_SMOOTHING = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Novelty:
    """How unlike the training rows a row is, and the doubt that this adds. It holds no row.

    Draws may all agree where none of them has evidence. So a row's Mahalanobis distance from the
    training rows is measured twice: in the inputs, and in what the mean's last layer reads. Where
    either passes that of 99% of unseen rows, each draw is moved by its own multiple of an sd.

    Attributes:
        distances: Under `"inputs"` and `"hidden"`. A module may lend itself to only one.
        spread: Each output's sd, on the networks' scale.
    """

    network: Network
    directions: dict[str, np.ndarray]
    distances: dict[str, Distance]
    spread: np.ndarray

    @classmethod
    def fit(
        cls, mean: nnx.Module, inputs: Inputs, targets: Any, likelihood: Likelihood | None = None
    ) -> Self:
        """From a trained mean network, the rows that it learnt from, and its likelihood."""
        observe = Observer(likelihood or Normal(), warm_start=True)
        feed = Feed(ArrayLoader(inputs, targets), "train", "novelty", observe=observe)
        return cls.of(mean, feed.survey, HeldOut.of(read_rows(feed)).parts)

    @classmethod
    def of(
        cls,
        mean: nnx.Module,
        survey: Survey,
        parts: list[Batch],
        groups: np.ndarray | None = None,
        unseen: list[Batch] | None = None,
    ) -> Self:
        """From training rows in `parts` of one shape each. `unseen` rows count as usual too."""
        network, sample = Network.of(ModelPair(mean)), survey.sample
        last_layer = read_last_layer(network, sample.inputs, sample.targets[0].size).names
        targets, weight = by_output(
            (sample.targets, sample.sample_weight), sample.targets.ndim, survey
        )
        spread = centre_and_spread(targets, weight)[1].reshape(output_shape(survey))
        novelty = cls(network, reading_directions(network, last_layer), {}, spread)
        seen = [novelty._features(part.inputs) for part in parts]
        others = [novelty._features(part.inputs) for part in unseen or []]
        for name in seen[0]:
            if len({each[name].shape[1] for each in seen + others}) > 1:
                continue  # rows of varying length have no columns to compare
            rows = np.concatenate([each[name] for each in seen])
            split = GroupSplit.of_rows(len(rows)) if groups is None else GroupSplit(groups)
            distance = Distance.of(rows, split, same_units=name == "hidden")
            if others:
                distance = distance.accepting(np.concatenate([each[name] for each in others]))
            novelty.distances[name] = distance
        return novelty

    def extrapolating(self, inputs: Inputs) -> np.ndarray:
        """Whether each row lies clearly farther from the training rows than unseen ones did."""
        inputs = finite_arrays(inputs)
        flags = np.zeros(row_count(inputs), bool)
        for _, distance, rows in self._comparable(inputs):
            flags |= distance.excess(rows) > _FLAGGED_EXCESS
        return flags

    def predictive(self, draws: FinitePosterior, inputs: Inputs) -> Predictive:
        """The posterior predictive of these draws, in NumPy, with the added doubt."""
        inputs = finite_arrays(inputs)
        outputs = self.widened(draws.outputs(inputs), inputs)
        return pooled_predictive(draws.family.likelihood.value, outputs).to_numpy()

    def widened(self, outputs: Outputs, inputs: Inputs) -> Outputs:
        """The draws' `outputs` at `inputs`, each moved by a function of its own of the row."""
        size, offsets = np.zeros(count := row_count(inputs)), [np.ones((count, 1))]
        for name, distance, rows in self._comparable(inputs):
            excess, highest = distance.excess(rows), _HIGHEST[name]
            rising = _SLOPE * excess * (excess / (excess + _ONSET))
            size = np.maximum(size, highest * np.tanh(rising / highest))
            offsets.append(distance.whitened(rows) / distance.usual)
        if not size.any():
            return outputs
        direction = np.hstack(offsets)
        by_row = (..., *[None] * (outputs.mean.ndim - 2))
        sd, multiples = size[by_row] * self.spread, _multiples(direction, len(outputs.mean))
        smoothing = _SMOOTHING if len(outputs.mean) > 1 else 1
        return outputs._replace(
            mean=outputs.mean + np.sqrt(1 - smoothing) * multiples[by_row] * sd,
            variance=outputs.variance + smoothing * sd**2,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        distances = {name: vars(each) for name, each in self.distances.items()}
        return named_leaves(
            {"directions": self.directions, "distances": distances, "spread": self.spread}
        )

    @classmethod
    def from_arrays(cls, mean: nnx.Module, arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `arrays`, for the same trained mean."""
        saved = {name: under(f"distances/{name}/", arrays) for name in _HIGHEST}
        distances = {name: Distance(**each) for name, each in saved.items() if each}
        directions = under("directions/", arrays)
        return cls(Network.of(ModelPair(mean)), directions, distances, arrays["spread"])

    def _features(self, inputs: Inputs) -> dict[str, np.ndarray]:
        features = {"inputs": input_features(inputs)}
        if self.directions:
            features["hidden"] = hidden_features(self.network, self.directions, inputs)
        return features

    def _comparable(self, inputs: Inputs) -> Iterator[tuple[str, Distance, np.ndarray]]:
        """Each distance that applies to rows of this shape, with its name and their features."""
        for name, rows in self._features(inputs).items():
            distance = self.distances.get(name)
            if distance is not None and rows.shape[1] == len(distance.centre):
                yield name, distance, rows


def _multiples(direction: np.ndarray, draws: int) -> np.ndarray:
    """`(draws, rows)`, of mean 0 and sd 1 in each row. Rows in one direction err together."""
    projections = np.random.default_rng(0).normal(size=(draws, direction.shape[1])) @ direction.T
    projections -= projections.mean(axis=0)
    multiples: np.ndarray = projections / (projections.std(axis=0) + 1e-300)
    return multiples
