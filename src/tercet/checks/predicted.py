"""Rows with known targets beside their predictions: all that a report is made from."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.checks.reading import predict_readings
from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.protocol import Model, Outline
from tercet.predictive import Predictive
from tercet.predictive.joined import Joined
from tercet.rows import NEW_GROUP, Rows, number_groups
from tercet.tabular.detecting.copies import find_copies
from tercet.tabular.model.reading import read_rows


@dataclass(frozen=True, kw_only=True)
class Predicted:
    """
    Attributes:
        rows: Those that err together share a `group_key`.
        baseline: A linear model's predictive, if the model has one.
        known_group: Whether the model had learnt from other rows of each row's group.
    """

    rows: Rows
    dist: Predictive
    baseline: Predictive | None
    extrapolating: np.ndarray
    known_group: np.ndarray

    @classmethod
    def of(cls, model: Model, rows: Rows) -> Self:
        outline, X = model.outline(), rows.inputs
        return cls(
            rows=rows,
            dist=predict_readings(model, rows),
            baseline=None if outline.baseline is None else outline.baseline(X),
            extrapolating=np.asarray(model.extrapolating(X), bool),
            known_group=_is_known_group(outline, rows),
        )

    @classmethod
    def gather(cls, parts: list[Self], rows: Rows) -> Self:
        """Parts that share out `rows` between them, back in the order of the table."""
        order = np.argsort(np.concatenate([part.rows.position for part in parts]))
        baselines = [part.baseline for part in parts if part.baseline is not None]
        return cls(
            rows=rows,
            dist=_end_to_end([part.dist for part in parts], order),
            baseline=_end_to_end(baselines, order) if baselines else None,
            extrapolating=np.concatenate([part.extrapolating for part in parts])[order],
            known_group=np.concatenate([part.known_group for part in parts])[order],
        )

    def take(self, index: np.ndarray) -> Self:
        return type(self)(
            rows=self.rows.take(index),
            dist=self.dist[index],
            baseline=None if self.baseline is None else self.baseline[index],
            extrapolating=self.extrapolating[index],
            known_group=self.known_group[index],
        )


def group_labels_of(outline: Outline, X: Any) -> pd.Series | None:
    """Each row's group, with "" for none; None if the model has no groups."""
    if outline.groups is None or outline.encoder is None:
        return None
    return outline.groups.split(X, len(outline.encoder.input_names))[1]


def with_shared_errors(outline: Outline, rows: Rows) -> Rows:
    """The rows of one new group share all of its unknown effect, and copies all of their error."""
    if outline.encoder is None:
        return replace(rows, group_key=np.arange(len(rows)))
    read = read_rows(rows.inputs, outline.encoder, outline.groups)
    inputs = row_hashes(read.inputs, np.c_[read.group_key.clip(0), read.unknown_key], np.float64)
    is_new = (read.group == NEW_GROUP) & (read.group_key > 0)
    labels = np.where(is_new, read.group_key, -find_copies(inputs, rows.y, rows.side))
    return replace(rows, group_key=number_groups(labels, len(rows)))


def _is_known_group(outline: Outline, rows: Rows) -> np.ndarray:
    if outline.groups is None:
        return np.zeros(len(rows), bool)
    return outline.groups.numbers(group_labels_of(outline, rows.inputs)) != NEW_GROUP


def _end_to_end(dists: list[Predictive], order: np.ndarray) -> Joined:
    """The rows of all of `dists`, in this `order`."""
    which, position = [], []
    kinds: tuple[Predictive, ...] = ()
    for dist in dists:
        if not isinstance(dist, Joined):
            places = np.arange(math.prod(dist.shape)).reshape(dist.shape)
            dist = Joined(np.zeros_like(places), places, (dist,))
        which.append(dist.which + len(kinds))
        position.append(dist.position)
        kinds += dist.targets
    return Joined(np.concatenate(which)[order], np.concatenate(position)[order], kinds)
