"""What a StagedNetwork adds to the stages: members, doubt far away, and shared noise."""

from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from small_runs import Constant, X, Y, adam, linear, numpy_start

import tercet
from tercet.ensemble.protocol import require_model
from tercet.inference.posteriors import warm_start
from tercet.likelihoods import Normal, Outputs
from tercet.stages.recalibration import Recalibration, member_shares, with_shared_doubt
from tercet.stages.sources import Source
from tercet.storage.archive import read_archive

POINTS, NOISE_SD, SHARED_SD = np.linspace(0, 1, 6), 0.05, 0.1


def curves(count, seed, low=280, high=320):
    """From a temperature in kelvin and a strain. Each curve has an offset of its own."""
    rng = np.random.default_rng(seed)
    x = np.c_[rng.uniform(low, high, count), rng.uniform(0, 1e-3, count)]
    mean = np.sin((x[:, :1] - 300) / 10 + POINTS) + 1e3 * x[:, 1:] * POINTS
    return x, rng.normal(mean + rng.normal(0, SHARED_SD, (count, 1)), NOISE_SD), mean


def network(seed=0):
    rngs, start = nnx.Rngs(0), numpy_start(seed)
    first, last = (nnx.Linear(*size, kernel_init=start, rngs=rngs) for size in [(2, 16), (16, 6)])
    return nnx.Sequential(first, nnx.tanh, last)


TRAIN, TEST, FAR = curves(200, 0), curves(1000, 1), curves(300, 2, 335, 360)


@pytest.fixture(scope="module")
def seeds():
    """Of each run of the posterior stage in the fit of `model`."""
    return []


@pytest.fixture(scope="module")
def model(seeds):
    def init(method, problem, key, original=tercet.SGHMC.init):
        seeds.append(tuple(jax.random.key_data(key).tolist()))
        return original(method, problem, key)

    with mock.patch.object(tercet.SGHMC, "init", init):
        return tercet.StagedNetwork(network()).fit(*TRAIN[:2])


def covered(lower, upper, y):
    return np.mean((lower <= y) & (y <= upper))


def test_inputs_in_any_units_give_the_true_noise_and_doubt_the_size_of_the_error(model):
    x, y, mean = TEST
    dist = model.predict(x)
    assert len(model.fitted.members) == 3 and model.fitted.shares.sum() == pytest.approx(1)
    error, doubt = np.sqrt(np.mean((dist.mean() - mean) ** 2)), np.sqrt(dist.draws.var(0).mean())
    assert error < NOISE_SD and 0.5 < doubt / error < 2
    noise = dist.moment_matched().aleatoric_variance.mean() ** 0.5
    assert noise == pytest.approx(np.hypot(NOISE_SD, SHARED_SD), rel=0.15)
    assert 0.85 < covered(*np.moveaxis(model.predict_interval(x), -1, 0), y) < 0.95


def test_the_sum_of_a_curve_has_the_noise_that_its_points_share(model):
    x, y, _ = TEST
    sums = model.predict(x).sample(0, (200,)).sum(axis=-1)
    assert 0.85 < covered(*np.quantile(sums, [0.05, 0.95], axis=0), y.sum(axis=1)) < 0.95


def test_the_doubt_about_a_curves_level_allows_for_the_noise_that_its_points_share(model):
    x, _, mean = TEST
    levels = model.predict(x).draws.mean(axis=-1)
    assert 0.82 < covered(*np.quantile(levels, [0.05, 0.95], axis=0), mean.mean(axis=1)) < 0.99


def test_draws_of_separate_regressions_get_the_correlation_of_their_noise():
    loadings, sd = np.array([[0.9, 0.5, -0.3], [0.1, 0.6, 0.8]]), np.array([1, 10, 0.1])
    draws = Outputs(5 + sd * np.sqrt(3) * np.r_[np.eye(3), -np.eye(3)][:, None], sd[None] ** 2)
    offsets = (with_shared_doubt(draws, loadings).mean[:, 0] - 5) / sd
    expected = loadings.T @ loadings + np.diag(1 - (loadings**2).sum(axis=0))
    assert_allclose(offsets.T @ offsets / 6, expected, atol=1e-9)


def test_far_rows_are_flagged_and_covered_and_ordinary_ones_are_not_flagged(model):
    assert model.extrapolating(FAR[0]).all() and model.extrapolating(TEST[0]).mean() < 0.05
    assert covered(*np.moveaxis(model.predict_interval(FAR[0]), -1, 0), FAR[1]) > 0.85


def test_a_draw_is_one_function_of_the_row_however_far_away(model):
    together = model.predict(np.r_[FAR[0][:3], TEST[0][:3]]).draws
    assert_allclose(model.predict(FAR[0][1:2]).draws[:, 0], together[:, 1], atol=1e-4)


def test_the_stages_get_the_same_doubt_from_novelty(model):
    fitted, (x, y, _) = model.fitted, TRAIN
    novelty, far = tercet.Novelty.fit(fitted.mean, fitted.read(x), y), fitted.read(FAR[0])
    assert novelty.extrapolating(far).all()
    plain, widened = fitted.draws.predictive(far).to_numpy(), novelty.predictive(fitted.draws, far)
    assert_allclose(widened.mean(), plain.mean(), atol=1e-5)
    assert plain.interval(0.9).shape == widened.interval(0.9).shape
    assert np.mean(widened.variance()) > 4 * np.mean(plain.variance())


def test_a_file_keeps_all_of_it_and_no_row(model, tmp_path):
    model = tercet.StagedNetwork.load(saved(model, tmp_path), network(1))
    model.conformalize(TEST[0][:200], TEST[1][:200])
    loaded = tercet.StagedNetwork.load(path := saved(model, tmp_path), network(2))
    x = np.r_[TEST[0][:5], FAR[0][:5]]
    assert_array_equal(loaded.predict(x).sample(0), model.predict(x).sample(0))
    assert_array_equal(loaded.predict_interval(x), model.predict_interval(x))
    assert loaded.training_share(*TRAIN[:2]) == 1 and loaded.outline().pooled
    numbers = np.concatenate([a.ravel() for a in read_archive(path, "network").arrays.values()])
    assert not np.isin(TRAIN[0].astype(np.float32), numbers.astype(np.float32)).all(axis=1).any()


def saved(model, folder):
    model.save(path := folder / "network.tercet")
    return path


def test_a_fit_of_averaged_noise_can_be_repeated_under_that_noise_held_fixed(model):
    free, fixed = (family := model.fitted.draws.family), family.with_fixed_noise()
    x = model.fitted.read(TEST[0][:5])
    assert free.frozen is None and len(fixed.start) < len(free.start)
    assert_allclose(fixed.fixed_variance(x), warm_start(free).moments(x)[1][0], rtol=1e-4)


def test_conformal_intervals_mend_a_wrong_model_and_refuse_its_training_rows():
    frame, y = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(Y, columns=["load"])
    settings = {"optimizer": adam(0.05), "batch_size": 32, "epochs": 40}
    model = tercet.StagedNetwork(linear(), Constant(), method=tercet.Laplace(), **settings)
    require_model(model.fit(frame, y))
    outline = model.outline()
    assert (outline.inputs, outline.targets) == (["a", "b"], ["load"])
    assert outline.past_results.max() == pytest.approx(model.predict(X).mean().max(), rel=0.1)
    with pytest.raises(tercet.TercetError, match="has not seen"):
        model.conformalize(frame[["b", "a"]], y)
    x = np.tile(X, (16, 1))
    wider = np.random.default_rng(1).normal(model.predict(x).mean(), 3)
    lower, upper = model.conformalize(x[:1000], wider[:1000]).predict_interval(x[1000:])[:, 0].T
    assert covered(lower, upper, wider[1000:, 0]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("by", ["groups", "copies"])
def test_no_group_and_no_copy_of_a_row_is_on_both_sides(by):
    label = np.arange(128) % 32
    rows = tercet.Batch(X, Y) if by == "groups" else tercet.Batch(X[label], Y[label])
    source = Source.of(rows, 64, groups=label.astype(str) if by == "groups" else None)
    held_out = source.holding_out(0).held_out
    assert 20 <= len(held_out) <= 32 and len(held_out) == 4 * len(set(label[held_out]))


def test_unseen_rows_drop_a_bad_member_and_put_unexplained_errors_down_to_doubt():
    rng = np.random.default_rng(0)
    doubt = np.tile([[0.02], [1.0]], (1000, 1))
    rows = tercet.Batch(None, rng.normal(0, np.hypot(0.3, 2 * doubt)), np.ones((2000, 1)))
    multiples = stats.norm.ppf((np.arange(200) + 0.5) / 200)[:, None, None]
    draws = Outputs(doubt * multiples, np.full((2000, 1), 0.09))
    found = Recalibration.of(Normal(), rows, draws, [200])
    assert (found.noise, found.doubt) == pytest.approx((1, 4), rel=0.2)
    shares = member_shares(Normal(), rows, [draws, draws._replace(mean=draws.mean + 30), draws])
    assert_allclose(shares, [0.5, 0, 0.5], atol=0.01)


@pytest.mark.parametrize("count", [3, 5])
def test_a_few_members_are_spread_until_they_hold_another_as_often_as_they_say(count):
    *members, another = np.random.default_rng(0).normal(size=(count + 1, 20_000, 1))
    draws, counts = Outputs(np.repeat(members, 2, axis=0), np.ones(another.shape)), [2] * count
    rows, first = tercet.Batch(None, another[:9], np.ones((9, 1))), Outputs(draws.mean[:, :9], 1.0)
    found = Recalibration.of(Normal(), rows, first, counts)._replace(doubt=1)
    means = found.applied(draws, counts).mean
    assert_allclose(means.mean(axis=0), draws.mean.mean(axis=0), atol=1e-12)
    inside = abs(another - means.mean(axis=0)) < stats.norm.ppf(0.75) * means.std(axis=0)
    assert inside.mean() == pytest.approx(0.5, abs=0.015)


def test_no_two_runs_of_a_fit_share_their_random_numbers(model, seeds):
    assert len(seeds) >= 2 * 3 and len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tercet.StagedNetwork(linear(), members=0), "members"),
        (lambda: tercet.StagedNetwork(linear(), members=2, trained=True), "no other start"),
        (lambda: tercet.StagedNetwork(linear()).fit(X, Y, groups=[1, 2]), "one label per row"),
        (lambda: tercet.StagedNetwork(linear()).fit(X, Y, groups=["a"] * 128), "in one group"),
        (lambda: tercet.StagedNetwork(linear()).fit(tercet.ArrayLoader(X, Y), groups=Y), "arrays"),
    ],
)
def test_a_wrong_call_says_how(call, message):
    with pytest.raises(tercet.TercetError, match=message):
        call()


def test_validation_targets_are_matched_to_the_training_targets_by_name():
    targets = pd.DataFrame({"a": Y[:, 0], "b": 100 + Y[:, 0]})
    source = Source.of(tercet.Batch(X, targets), 64, validation=(X, targets[["b", "a"]]))
    assert_array_equal(source.validation.targets, targets)
