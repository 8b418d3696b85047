"""The search for a change in a stream of scores, against brute force and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tercet.checks import changes
from tercet.checks.changes import Signal, find_change


def find(scores, time=None, group=None, own_sd=0.05, **others):
    rows = np.arange(len(scores))
    signal = Signal(scores=scores, own_sd=own_sd, least=0.2, persistence=0.2, alpha=0.03, **others)
    signal = replace(signal, variances=(0.2, 0.5, 1.5))
    time, group = (rows if each is None else each for each in (time, group))
    return find_change(signal, time, group, np.ones(len(rows), bool))


def test_the_evidence_is_a_ratio_of_normal_densities(monkeypatch):
    time, group = np.repeat(np.arange(6), 2), np.array([0, 1, 0, 1, 0, 2, 2, 3, 3, 3, 4, 5])
    scores = np.random.default_rng(0).normal(size=12) + 2 * (time > 2)
    h = changes._Dependence(0.5, new_group=0.3, serial=0.4, memory=np.inf)
    monkeypatch.setattr(changes, "_dependences", lambda *_: [h])
    steps = changes._Steps(time, group, np.ones(12, bool))
    average = (time == np.arange(6)[:, None]) / 2
    signal = Signal(scores=scores, own_sd=0.2, least=0, persistence=0, alpha=0.1)
    found = changes._log_terms(signal, steps, average @ scores, np.tri(6))

    walk = np.sqrt(np.minimum.outer(time + 1, time + 1) / np.maximum.outer(time + 1, time + 1))
    by_row = 0.6 * (0.7 * np.eye(12) + 0.3 * np.equal.outer(group, group)) + 0.4 * walk + 0.2**2
    unchanged, shift = (average @ by_row @ average.T)[:5, :5], np.arange(5) >= 3
    densities = [
        multivariate_normal(cov=cov).logpdf((average @ scores)[:5])
        for cov in (unchanged + (0.5 + 0.8**2) * np.outer(shift, shift), unchanged)
    ]
    assert found[4, 3] == pytest.approx(np.subtract(*densities) + np.log(steps.start_priors()[3]))
    assert steps.start_priors().sum() < 1


def test_the_memory_of_steps_is_that_of_their_rows():
    steps = changes._Steps(np.arange(200), np.arange(200), np.ones(200, bool))
    fine = (np.arange(2000) + 0.5) / 10
    average = np.searchsorted(steps.edges, fine) - 1 == np.arange(len(steps.sizes))[:, None]
    average = average / average.sum(axis=1, keepdims=True)
    expected = average @ np.exp(-abs(np.subtract.outer(fine, fine)) / 8) @ average.T
    np.testing.assert_allclose(steps._serial(8), expected, atol=1e-3)


def test_a_shift_of_half_an_sd_is_caught_and_dated():
    generator, shift = np.random.default_rng(0), 0.5 * (np.arange(350) >= 150)
    found = [find(generator.normal(shift + generator.normal(0, 0.04))) for _ in range(40)]
    assert sum(each is not None for each in found) >= 36
    assert np.median([abs(each.first - 150) for each in found if each]) < 20


def test_rows_that_err_together_raise_no_false_alarm():
    generator, block, alarms = np.random.default_rng(0), np.arange(240) // 20, 0
    for _ in range(15):
        shared = 0.8 * generator.normal(size=12)[block] + 0.6 * generator.normal(size=240)
        walk = generator.normal(size=100).cumsum() + 3 * generator.normal(size=100)
        alarms += find(shared, time=block) is not None
        alarms += find(shared[:120], group=block[:120]) is not None
        alarms += find(walk / np.sqrt(np.arange(100) + 10), own_sd=0.7) is not None
        alarms += find(generator.normal(0.07, 1.1, 150)) is not None
    assert alarms <= 3


@pytest.mark.parametrize("count", [3, 30, 300])
@pytest.mark.parametrize("own_sd", [0.3, 0.7, 0.99])
def test_no_shared_error_explains_outcomes_far_outside_their_intervals(count, own_sd):
    assert find(np.full(count, 50.0), own_sd=own_sd).first == 0
    assert find(np.full(count, -50.0), group=np.zeros(count, int), own_sd=own_sd).first == 0


def test_one_wild_row_a_tiny_change_and_a_harmless_fall_are_no_change():
    scores = np.random.default_rng(0).normal(size=20_000)
    assert find(np.r_[1e9, scores[:50]]) is None
    assert find(scores + 0.08 * (np.arange(20_000) > 10_000)) is None
    assert find(scores[:100] - 1) is not None
    assert find(scores[:100] - 1, rising_only=True) is None
    assert find(np.full(5, np.nan)) is None
