"""The three stages in one call."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from linear_gaussian import NOISE_SD, exact_posterior
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from small_runs import Constant, Network, X, Y, adam, linear, numpy_start, weights

import tercet
from tercet.checks import sbc_network, temperature_sweep
from tercet.likelihoods import Student
from tercet.networks.inputs import take_rows

QUICK = {"optimizer": adam(0.05), "batch_size": 32, "epochs": 40}


def line(**settings):
    return tercet.StagedNetwork(linear(), Constant(), **QUICK | settings)


@pytest.fixture(scope="module")
def chains():
    return line(chains=4, posterior_epochs=3000).fit(X, Y)


@pytest.fixture(scope="module")
def exact():
    return line(method=tercet.Laplace(tune_prior=False)).fit(X, Y)


def test_pooled_chains_agree_with_each_other_and_with_the_closed_form(chains):
    positions, (mean, matrix) = chains.fitted.draws.positions, exact_posterior(X, Y)
    noise = chains.predict(X).aleatoric_variance.mean() ** 0.5
    sd = np.diag(np.linalg.inv(matrix)) ** 0.5 * noise / NOISE_SD
    assert len(np.unique(positions, axis=0)) == 4 * 64
    assert_allclose((positions.mean(axis=0) - mean) / sd, 0, atol=0.3)
    assert_allclose(positions.std(axis=0), sd, rtol=0.2)
    found = chains.convergence(X[:5])
    assert found.rhat.shape == (5, 1) and found.rhat.max() < 1.1 and found.ess.min() > 50
    assert_equal(weights(chains.mean), weights(linear()))


def test_chains_that_are_too_short_show_it(chains):
    assert np.median(replace(chains, posterior_epochs=8).fit(X, Y).convergence(X).rhat) > 1.5


def test_draws_that_would_always_pass_get_no_rhat(exact):
    with pytest.raises(tercet.TercetError, match="independent"):
        exact.convergence(X)


def test_a_file_loads_into_fresh_modules_and_into_no_others(chains, tmp_path):
    chains.save(path := tmp_path / "line.tercet")
    loaded = tercet.StagedNetwork.load(path, linear(seed=7), Constant())
    assert_array_equal(loaded.predict(X).interval(0.9), chains.predict(X).interval(0.9))
    assert_array_equal(loaded.convergence(X).rhat, chains.convergence(X).rhat)
    for modules, settings, message in [
        ((Network(), Constant()), {}, "shapes differ"),
        ((linear(),), {}, "fitted with a variance module"),
        ((linear(), Constant()), {"likelihood": Student()}, r"pass likelihood=Normal\(\)"),
    ]:
        with pytest.raises(tercet.TercetError, match=message):
            tercet.StagedNetwork.load(path, *modules, **settings)


def test_a_data_frame_may_hold_flags_beside_numbers(exact):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0})
    assert_array_equal(exact.predict(frame).draws, exact.predict(frame.to_numpy(float)).draws)


def test_a_data_frames_columns_are_matched_by_name(exact, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    replace(exact).fit(frame, Y).save(tmp_path / "file")
    model = tercet.StagedNetwork.load(tmp_path / "file", linear(), Constant())
    assert_array_equal(
        model.predict(frame.assign(c="x")[["c", "b", "a"]]).draws, exact.predict(X).draws
    )
    for inputs, message in [
        (frame[["b"]], "lack columns that training had: a"),
        (frame.astype(str), "not numbers"),
        (frame.shift(-1), "row 127 of the inputs holds NaN"),
    ]:
        with pytest.raises(tercet.TercetError, match=message):
            model.predict(inputs)


def test_a_trained_mean_is_taken_as_it_is(exact):
    again = replace(exact, mean=exact.fitted.mean, trained=True).fit(X, Y)
    assert not any(name.startswith("mean/") for name in again.fitted.history)
    assert_allclose(again.predict(X).interval(0.9), exact.predict(X).interval(0.9), atol=1e-4)


def test_only_the_ratios_of_the_weights_matter(exact):
    def interval(weight):
        return replace(exact).fit(X, Y, weight).predict(X).interval(0.9)

    assert_allclose(interval(np.full(128, 1000)), exact.predict(X).interval(0.9), atol=1e-6)
    with pytest.raises(tercet.TercetError, match="negative"):
        interval(-np.ones(128))


def test_a_sweep_finds_the_doubt_falling_as_the_root_of_the_temperature(exact):
    table = temperature_sweep(exact, X, Y, X[:40], Y[:40], [1, 4, 16]).table
    assert_allclose(table["epistemic_sd"] * [1, 2, 4], table["epistemic_sd"][0], rtol=0.02)
    twice = np.tile(X, (2, 1))[:160], np.tile(Y, (2, 1))[:160]
    held_out = len(temperature_sweep(exact, *twice, temperatures=[1]).weights)
    assert held_out == pytest.approx(32, abs=4)  # a fifth, with each row's copy beside it


def test_sbc_passes_an_exact_posterior_and_fails_a_cold_one(exact):
    assert sbc_network(exact, X, n_simulations=50, seed=0).passed
    cold = replace(exact, temperature=30).fit(X, Y)
    assert "too narrow" in sbc_network(cold, X, n_simulations=20, seed=0).verdict


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tercet.StagedNetwork(np.sin), "Flax NNX module"),
        (lambda: line(method=tercet.SGHMC), r"tercet.MCLMC\(\)"),
        (lambda: line(rounds=0), "rounds"),
        (lambda: line().predict(X), "not fitted"),
        (lambda: line().fit(np.r_[X[:5], [[0, np.nan]]], Y[:6]), "row 5 of the inputs holds NaN"),
        (lambda: line().fit(X), "targets are missing"),
        (lambda: line().fit(X, Y, validation=X), "validation must be"),
        (lambda: line(method=tercet.Laplace(), chains=2).fit(X, Y), "use one"),
        (lambda: line().fit_variants([{"epochs": 3}], X, Y), "variant"),
        (lambda: temperature_sweep(line(), X, Y, X), "y_test"),
    ],
)
def test_a_wrong_call_says_how(call, message):
    with pytest.raises(tercet.TercetError, match=message):
        call()


class Recurrent(nnx.Module):
    def __init__(self, seed=0):
        rngs, start = nnx.Rngs(seed), numpy_start(seed)
        self.cell = nnx.GRUCell(2, 12, kernel_init=start, recurrent_kernel_init=start, rngs=rngs)
        self.norm, self.dropout = nnx.LayerNorm(12, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(13, 2, kernel_init=start, rngs=rngs)

    def __call__(self, inputs):
        steps = inputs["series"].swapaxes(0, 1)
        last, _ = jax.lax.scan(self.cell, jnp.zeros((steps.shape[1], 12)), steps)
        return self.head(jnp.hstack([self.dropout(self.norm(last)), inputs["level"]]))


def test_a_gru_alone_is_calibrated_on_two_outputs_in_their_own_units(tmp_path):
    rng, sd = np.random.default_rng(0), np.array([0.2, 0.4]) * [5, 0.01]
    series, level = rng.normal(size=(2512, 4, 2)), rng.normal(size=(2512, 1))
    mean = np.c_[5 * np.tanh(series[..., 0].sum(axis=1)) + 300, 0.01 * (series[:, -1, 1:] + level)]
    y, test = rng.normal(mean, sd), {"series": series[512:], "level": level[512:]}
    model = tercet.StagedNetwork(Recurrent(), members=1, epochs=100, posterior_epochs=200)
    rows = {"series": series, "level": level}, y
    train, unseen = take_rows(rows, slice(384)), take_rows(rows, slice(384, 512))
    dist = model.fit(*train, validation=unseen).predict(test)
    assert_allclose(np.mean(abs(dist.cdf(y[512:]) - 0.5) < 0.45, axis=0), 0.9, atol=0.05)
    assert_allclose(np.mean(dist.aleatoric_variance**0.5, axis=0), sd, rtol=0.3)
    model.save(tmp_path / "gru")
    loaded = tercet.StagedNetwork.load(tmp_path / "gru", Recurrent(seed=1)).predict(test)
    assert_array_equal(loaded.log_prob(y[512:]), dist.log_prob(y[512:]))


class Pooled(nnx.Module):
    def __init__(self, head):
        self.head = head

    def __call__(self, inputs):
        sequence, offset = inputs
        return self.head(sequence.mean(axis=1) + offset)


def test_tuples_of_sequences_of_several_lengths_give_the_closed_form():
    def loader(*, split, epoch):
        for length, rows in zip([2, 3, 2, 3], np.split(np.arange(128), 4), strict=True):
            yield tercet.Batch((np.stack([X[rows] - 1] * length, 1), np.ones((32, 2))), Y[rows])

    modules = Pooled(linear()), Pooled(Constant())
    model = tercet.StagedNetwork(*modules, method=tercet.MCLMC(1000), posterior_epochs=5, **QUICK)
    dist = model.fit(loader).predict((np.stack([X - 1] * 5, axis=1), np.ones_like(X)))
    assert model.extrapolating((np.stack([X] * 5, axis=1), 0 * X)).all()  # the offset was always 1
    (mean, matrix), design = exact_posterior(X, Y), np.c_[np.ones(128), X]
    assert_allclose(dist.mean()[:, 0], design @ mean, atol=0.06)
    leverage = np.trace(design @ np.linalg.solve(matrix, design.T)) / 128 / NOISE_SD**2
    doubt = dist.moment_matched().epistemic_variance / dist.aleatoric_variance
    assert doubt.mean() == pytest.approx(leverage, rel=0.3)
