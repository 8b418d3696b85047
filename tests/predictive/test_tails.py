"""Tolerance limits, shortfalls and conditioning. Every likelihood meets them in its contract."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_model import KINDS, brute_force, known_predictive
from likelihood_contract import check_against_its_own_masses, check_tails
from numpy.testing import assert_allclose
from scipy import stats

from tercet import TercetError
from tercet.decisions import decide, newsvendor_cost
from tercet.latent import BinomialLogitNormal, PoissonLogNormal
from tercet.predictive import (
    Gamma,
    Gaussian,
    MomentMatched,
    PosteriorPredictive,
    Recorded,
    StudentT,
)
from tercet.predictive.events import EventAmount, EventCount
from tercet.predictive.joined import Joined

MEANS = np.array([0.1, 1.4])


@pytest.mark.parametrize(("content", "factor"), [(0.9, 1.777), (0.99, 3.064)])
def test_a_normal_samples_posterior_gives_the_tabled_basis_factor(content, factor):
    """Under the reference prior the limit is mean - k sd, with k from the noncentral t."""
    rng, tests = np.random.default_rng(0), 30
    variance = (tests - 1) / rng.chisquare(tests - 1, 40_000)
    dist = PosteriorPredictive(rng.normal(0, (variance / tests) ** 0.5), variance)
    assert dist.tolerance_limit(content) == pytest.approx(-factor, abs=0.02)
    assert dist.tolerance_limit(content, side="upper") == pytest.approx(factor, abs=0.02)


@pytest.mark.parametrize("draws", [4, 19, 64])
def test_a_limit_keeps_its_confidence_however_few_the_draws(draws):
    means = np.random.default_rng(0).normal(size=(draws + 1, 20_000))
    limit = PosteriorPredictive(means[1:], 1.0).tolerance_limit()
    assert np.mean(limit < stats.norm.ppf(0.1, means[0])) == pytest.approx(0.952, abs=0.007)


def test_doubt_that_is_held_in_a_formula_widens_the_limit():
    found = MomentMatched(0.0, 4.0, 9.0).tolerance_limit()
    assert found == pytest.approx(2 * stats.norm.ppf(0.1) + 3 * stats.norm.ppf(0.05))
    lasted = MomentMatched(0.0, 4.0, 9.0).given_above(-30)
    assert lasted.tolerance_limit() == pytest.approx(found, abs=0.15)
    counts = PoissonLogNormal(5.0, 0.0, 0.04).tolerance_limit()
    assert counts == stats.poisson.ppf(0.1, np.exp(stats.norm.ppf(0.05, 5, 0.2)))


@pytest.mark.parametrize(
    ("dist", "oracle"),
    [
        (Gaussian(1.0, 2.0), stats.norm(1, 2)),
        (MomentMatched(1.0, 3.0, 1.0), stats.norm(1, 2)),
        (Gamma(2.5, 0.5), stats.gamma(2.5, scale=2)),
        (StudentT(1.0, 2.0, 4), stats.t(4, 1, 2)),
        (PoissonLogNormal(1.5, 0.0, 0.0), stats.poisson(np.exp(1.5))),
        (BinomialLogitNormal(0.0, 0.0, 0.0, 60), stats.binom(60, 0.5)),
    ],
)
@pytest.mark.parametrize("tail", [0.4, 1e-11])
def test_simple_families_that_have_lasted_match_scipy(dist, oracle, tail):
    age = oracle.isf(tail)
    lasted, y = dist.given_above(age), oracle.isf(tail / 20)
    assert_allclose(lasted.log_survival(y), oracle.logsf(y) - oracle.logsf(age), rtol=1e-6)
    assert_allclose(lasted.quantile(0.95), oracle.isf(oracle.sf(age) / 20), rtol=1e-4)
    points = age + (np.arange(1, 80) if dist.step else np.geomspace(1e-6, 1e7, 20_000))
    masses = -np.diff(oracle.sf(np.r_[age, points])) / oracle.sf(age)
    assert_allclose(lasted.mean() - age, masses @ (points - age), rtol=2e-3)


def test_a_family_of_counts_meets_the_contract_before_and_after_it_has_lasted():
    dist = BinomialLogitNormal(MEANS, 0.0, 0.0, 12)
    check_tails(dist)
    check_against_its_own_masses(dist.given_above(4))


@pytest.mark.parametrize("events", [EventCount(MEANS, 0.3), EventAmount(MEANS, 0.3, 0.5, 2.0)])
def test_a_total_of_events_above_zero_has_all_of_its_mean(events):
    dist = Recorded(events, events.recording)
    assert_allclose(dist.given_above(0).mean() * (1 - dist.cdf(0)), dist.mean(), rtol=2e-3)


@given(st.floats(-5, 60))
def test_a_gaussian_is_truncated_at_any_age(score):
    lasted, oracle = Gaussian(10.0, 2.0).given_above(10 + 2 * score), stats.truncnorm(score, np.inf)
    assert_allclose((lasted.mean() - 10) / 2, oracle.mean(), atol=1e-6)
    assert_allclose((lasted.quantile([0, 0.3]) - 10) / 2, oracle.ppf([0, 0.3]), atol=1e-6)


def test_lasting_is_evidence_for_the_draws_with_long_lives():
    lasted = PosteriorPredictive([100.0, 200.0], 25.0).given_above(150)
    assert lasted.mean() == pytest.approx(200)
    assert lasted.moment_matched().epistemic_variance == pytest.approx(0, abs=1e-9)
    assert lasted.tolerance_limit() == pytest.approx(stats.norm.ppf(0.1, 200, 5))
    assert lasted.quantile(0.0) == 150
    assert_allclose(lasted.given_above(200).mean(), Gaussian(200.0, 5.0).given_above(200).mean())


@pytest.mark.parametrize("kind", ["two modes", "counts", "zeros"])
def test_decisions_take_a_part_that_has_lasted(kind):
    dist = known_predictive(*KINDS[kind], MEANS, shifts=[0.1])[1]
    y, mass = brute_force(dist)
    left = np.where(y > 2, mass, 0) / mass[y > 2].sum()
    expected = decide(dist.given_above(2), [3], lambda a, y: -abs(y - a)).expected_utility
    cost = newsvendor_cost(dist.given_above(2), 3, under_cost=1, over_cost=1)
    assert_allclose([-expected[0], cost], left @ abs(y - 3), rtol=2e-3)


def test_targets_of_different_kinds_each_keep_their_own_answer():
    parts = [known_predictive(*KINDS[name], MEANS) for name in ("counts", "shares")]
    joined, ages = Joined.of(parts), np.array([[1, 0.5], [2, 0.0]])
    for at, part in enumerate(parts):
        assert_allclose(joined.tolerance_limit()[:, at], part.tolerance_limit())
        assert_allclose(joined.expected_shortfall()[:, at], part.expected_shortfall())
        assert_allclose(
            joined.given_above(ages).mean()[:, at], part.given_above(ages[:, at]).mean()
        )


def test_bad_arguments_are_named():
    shares = known_predictive(*KINDS["shares"], MEANS)
    with pytest.raises(TercetError, match="no chance of a value above 1 in row 1"):
        shares.given_above([0.5, 1])
    with pytest.raises(TercetError, match="age must be a number"):
        shares.given_above(np.nan)
    with pytest.raises(TercetError, match="content must lie between 0 and 1"):
        shares.tolerance_limit(90)
    with pytest.raises(TercetError, match="side must be one of 'lower', 'upper'"):
        shares.expected_shortfall(side="both")
