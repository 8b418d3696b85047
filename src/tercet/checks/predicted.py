"""Rows with known targets beside their predictions: all that a report is made from."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tercet.checks.clusters import read_clusters
from tercet.checks.labelled import LabelledRows
from tercet.predictive import Predictive
from tercet.predictive.joined import Joined
from tercet.predictive.layers import one_target
from tercet.rows import NEW_GROUP

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor


@dataclass(frozen=True, kw_only=True)
class Predicted:
    """
    Attributes:
        baseline: The linear model's predictive.
        known_group: Whether the model had learnt from other rows of each row's group.
        clusters: A number for each row, shared by those that err together.
    """

    rows: LabelledRows
    dist: Predictive
    baseline: Predictive
    extrapolating: np.ndarray
    known_group: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(cls, model: "StagedRegressor", rows: LabelledRows, clusters: np.ndarray) -> Self:
        return cls(
            rows=rows,
            dist=model.predict_distribution(rows.X),
            baseline=model.baseline_distribution(rows.X),
            extrapolating=np.asarray(model.extrapolating(rows.X), bool),
            known_group=_is_known_group(model, rows.X),
            clusters=clusters,
        )

    @classmethod
    def gather(cls, parts: list[Self], rows: LabelledRows) -> Self:
        """Parts that share out `rows` between them, back in the order of the table."""
        order = np.argsort(np.concatenate([part.rows.positions for part in parts]))
        which = np.concatenate([np.full(len(part.rows), at) for at, part in enumerate(parts)])
        position = np.concatenate([np.arange(len(part.rows)) for part in parts])
        count = len(rows.names)
        kinds, places = np.broadcast_arrays(
            count * which[order, None] + np.arange(count), position[order, None]
        )

        def joined(dists: list[Predictive]) -> Predictive:
            each = tuple(one_target(dist, target) for dist in dists for target in range(count))
            return Joined(rows.shaped(kinds), rows.shaped(places), each)

        return cls(
            rows=rows,
            dist=joined([part.dist for part in parts]),
            baseline=joined([part.baseline for part in parts]),
            extrapolating=np.concatenate([part.extrapolating for part in parts])[order],
            known_group=np.concatenate([part.known_group for part in parts])[order],
            clusters=np.concatenate([part.clusters for part in parts])[order],
        )

    def take(self, index: np.ndarray) -> Self:
        return replace(
            self,
            rows=self.rows.take(index),
            dist=self.dist[index],
            baseline=self.baseline[index],
            extrapolating=self.extrapolating[index],
            known_group=self.known_group[index],
            clusters=self.clusters[index],
        )


def group_labels_of(model: "StagedRegressor", X: Any) -> pd.Series | None:
    """Each row's group, with "" for none; None if the model has no groups."""
    groups = model.fitted_.groups
    return None if groups is None else groups.split(X, len(model.encoder_.input_names))[1]


def new_group_clusters(model: "StagedRegressor", X: Any) -> np.ndarray:
    """The rows of one new group share all of its unknown effect. Each other row stands alone."""
    labels = group_labels_of(model, X)
    if labels is not None:
        labels = labels.mask(_is_known_group(model, X) | (labels == ""))
    return read_clusters(labels, len(X))


def _is_known_group(model: "StagedRegressor", X: Any) -> np.ndarray:
    groups, labels = model.fitted_.groups, group_labels_of(model, X)
    return np.zeros(len(X), bool) if groups is None else groups.numbers(labels) != NEW_GROUP
