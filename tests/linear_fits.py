"""The real estimator around an exact linear posterior, for tests that need fits but no networks.

Reading, bounds, groups, extrapolation, totals and fingerprints are the product's own.
"""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from scipy import stats

from tercet.likelihoods import Outputs
from tercet.rows import NEW_GROUP
from tercet.tabular.model.diagnostics import Assessment, Basis, Finding, MemberRecord
from tercet.terms.member import Draws

DRAWS = 32


@dataclass(frozen=True)
class LinearMember:
    """`slopes` start with the intercept. `effects` end with a zero, which a new group picks."""

    slopes: np.ndarray
    effects: np.ndarray
    group_sd: float
    noise: float
    view = 0

    @property
    def num_draws(self):
        return len(self.slopes)

    def select(self, draws):
        return replace(self, slopes=self.slopes[draws], effects=self.effects[draws])

    def draws(self, rows):
        inputs, group = rows.inputs, rows.groups_or_new
        mean = self.slopes[:, :1] + self.slopes[:, 1:] @ inputs.T + self.effects[:, group]
        loadings = np.broadcast_to(self.group_sd * (group == NEW_GROUP), (1, *mean.shape))
        outputs = Outputs(mean, np.full_like(mean, self.noise))
        return Draws(outputs, loadings if self.group_sd else None)


def linear_member(inputs, z, weight, group, temperature):
    """Least squares, then each group's mean residual. Censoring is ignored."""
    design = np.column_stack([np.ones(len(z)), inputs])
    inverse = np.linalg.inv(design.T * weight @ design + 1e-3 * np.eye(design.shape[1]))
    centre = inverse @ design.T @ (weight * z)
    residuals, effects, group_sd = z - design @ centre, np.zeros(1), 0.0
    if (group != NEW_GROUP).any():
        effects = np.r_[np.bincount(group, residuals) / np.bincount(group), 0]
        residuals, group_sd = residuals - effects[group], effects[:-1].std(ddof=1)
    noise = residuals @ residuals / max(len(z) - len(centre) - len(effects) + 1, 1) + 1e-9
    quantiles = stats.norm.ppf((np.arange(DRAWS) + 0.5) / DRAWS)
    normal = np.random.default_rng(0).permuted(np.tile(quantiles, (len(centre), 1)), axis=1)
    slopes = centre + (np.linalg.cholesky(inverse * noise / temperature) @ normal).T
    return LinearMember(slopes, np.tile(effects, (DRAWS, 1)), group_sd, noise)


@contextmanager
def linear_fits():
    """Yields a list of each fit's `TargetPlan`. Model files hold pickles meanwhile."""
    plans = []

    def fit_target(plan, temperatures):
        plans.append(plan)
        sample, assumption = plan.rows, plan.assumption(plan.warps()[0])
        rows = plan.views[0](sample.inputs), assumption.likelihood.to_networks_scale(sample.y)
        members = [linear_member(*rows, sample.weight, sample.group, t) for t in temperatures]
        assessment = Assessment(
            target=sample.names[0],
            basis=Basis.HELD_OUT,
            rows=len(sample.y),
            nll=0.0,
            coverage=0.9,
            rhat=None,
            ess=None,
            members=[MemberRecord(kind="linear", weight=1.0, nll=0.0)],
            remarks=[Finding(assumption.sentence), *plan.remarks],
        )
        return [(plan.ensemble([each], assumption, plan.all_rows), assessment) for each in members]

    def write(path, content):
        path.write_bytes(pickle.dumps(content))

    def read(path):
        return pickle.loads(path.read_bytes())

    with (
        mock.patch("tercet.tabular.fitting.target.fit_target", fit_target),
        mock.patch.multiple("tercet.tabular.regressor", write_model=write, read_model=read),
        mock.patch("tercet.tabular.model.file.read_model", read),
    ):
        yield plans
