"""Where to sample for a rare event: adaptive importance sampling in standard normal scores.

It is the cross-entropy method with a mixture (Kurtz and Song, 2013). Each round moves the mixture
toward the tenth of its points that came nearest to the event. One mixture serves every draw of the
model, so all of them are judged on the same few thousand rows. It always has a part at each design
point, so that no way to fail is lost to another that the first round happened to favour.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.cluster import vq
from scipy.spatial.distance import cdist

from tercet.decisions.design_points import LogChances, find_design_points
from tercet.explain.progress import with_progress
from tercet.explain.scatter import normal_scores

POINTS = 1024  # in a round
_ROUNDS = 5  # each gains over one sd, so that these reach a probability of 1e-9
_ELITE_SHARE = 0.1
# Many clusters serve several ways to fail. With many inputs, few have the more exact centres.
_CLUSTERS = (1, 4, 24)
_CAPPED_WEIGHTS = 32  # the greatest are cut to one size, so that no single point steers a round
# The inputs' own distribution is always a part, which bounds the weights. A wide one finds a way
# to fail that the nearest points do not lead to.
_STANDING_SCALES, _STANDING_SHARE = np.array([1.0, 2.5]), 0.25
_DESIGN_SHARE = 0.4


class Proposal(NamedTuple):
    """A mixture of round Gaussians: `centres` is `(parts, inputs)`, and the others `(parts,)`."""

    centres: np.ndarray
    scales: np.ndarray
    shares: np.ndarray

    @classmethod
    def around(cls, centres: np.ndarray, counts: np.ndarray) -> "Proposal":
        standing = len(_STANDING_SCALES)
        own = (1 - _STANDING_SHARE) * counts / max(counts.sum(), 1)
        shares = np.r_[np.full(standing, _STANDING_SHARE / standing), own]
        return cls(
            np.vstack([np.zeros((standing, centres.shape[1])), centres]),
            np.r_[_STANDING_SCALES, np.ones(len(centres))],
            shares / shares.sum(),
        )

    def also_at(self, points: np.ndarray, shares: np.ndarray) -> "Proposal":
        both = np.r_[(1 - _DESIGN_SHARE) * self.shares, _DESIGN_SHARE * shares]
        scales = np.r_[self.scales, np.ones(len(points))]
        return Proposal(np.vstack([self.centres, points]), scales, both / both.sum())

    def sample(self, generator: np.random.Generator) -> np.ndarray:
        scores = normal_scores(POINTS, self.centres.shape[1] + 1, generator)
        part = np.searchsorted(self.shares.cumsum()[:-1], special.ndtr(scores[:, 0]))
        return self.centres[part] + self.scales[part, None] * scores[:, 1:]

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        """The log of this density over the standard normal's."""
        squares = cdist(scores, self.centres, "sqeuclidean") / self.scales**2
        logs = np.log(self.shares) - scores.shape[1] * np.log(self.scales) - squares / 2
        return special.logsumexp(logs, axis=1) + (scores**2).sum(axis=1) / 2


def find_proposal(log_chances: LogChances, inputs: int, generator: np.random.Generator) -> Proposal:
    design = find_design_points(log_chances, inputs, generator)
    proposals = [Proposal.around(np.zeros((0, inputs)), np.zeros(0)).also_at(*design)]
    tried, found = [], []
    for _ in with_progress(range(_ROUNDS), "Finding failures"):
        tried.append(proposals[-1].sample(generator))
        found.append(log_chances(tried[-1]))
        scores, logs = np.vstack(tried), np.hstack(found)
        # All the points so far are one sample from all the proposals so far.
        log_weights = -special.logsumexp([each.log_ratio(scores) for each in proposals], axis=0)
        elite = np.quantile(found[-1], 1 - _ELITE_SHARE, axis=1, keepdims=True, method="higher")
        # Each event counts alike, and twice: as it is, and with all the elite as good as certain.
        targets = np.vstack([logs, np.minimum(logs, elite)]) + log_weights
        targets = targets[np.isfinite(targets).any(axis=1)]
        if len(targets):
            weights = special.softmax(targets, axis=1).mean(axis=0)
            proposals.append(_fit(scores, weights, generator).also_at(*design))
        else:
            proposals.append(proposals[0])
    return proposals[-1]


def _fit(scores: np.ndarray, weights: np.ndarray, generator: np.random.Generator) -> Proposal:
    """Clusters of these weighted points: one, a few and many, which each get a third."""
    weights = np.minimum(weights, np.sort(weights[weights > 0])[-_CAPPED_WEIGHTS:][0])
    chosen = generator.choice(scores, POINTS, p=weights / weights.sum())
    centres, counts = [], []
    for clusters in _CLUSTERS:
        found, _ = vq.kmeans(chosen, clusters, iter=1, rng=generator)
        used, sizes = np.unique(vq.vq(chosen, found)[0], return_counts=True)
        centres.append(found[used])
        counts.append(sizes)
    return Proposal.around(np.vstack(centres), np.concatenate(counts))
