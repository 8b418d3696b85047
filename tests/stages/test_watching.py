"""Validation, events and compilation in the mean and variance stages."""

import io
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from linear_gaussian import run
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from small_runs import (
    LOADER,
    VALIDATION,
    Network,
    Recorder,
    X,
    Y,
    batches,
    compilations,
    draws,
    head,
    linear,
    mean_stage,
    posterior_stage,
    serving,
    through,
    variance_stage,
)

import tercet


def test_a_program_with_positional_arguments_and_lists_of_jax_batches():
    listed = batches(jnp.asarray(X), jnp.asarray(Y))

    def loader(split, epoch):
        return listed if split == "train" else listed[:2]

    def loss(model, inputs, targets, sample_weight, key, training):
        return jnp.mean(jnp.abs(model(inputs) - targets))

    mean, variance, events, store = linear(), head(), Recorder(), tercet.InMemoryCheckpointStore()
    stopper = tercet.EarlyStopper("loss", "min", 50, 0.0, "validation")
    suite = tercet.MetricSuite((tercet.IntervalCoverage(0.5),), tercet.GaussianPredictor())
    validation = tercet.HeldOutValidation(mean, loader, loss)
    options = tercet.SupervisedStageOptions(30, validation, stopper, [events], store, suite)
    optimizer = tercet.create_optimizer(variance, optax.adam(0.01))
    last = tercet.PosteriorStageOptions(5, 7, loader, suite, None, [events], store)
    stages = (
        tercet.MeanStage(mean, tercet.create_optimizer(mean, optax.adam(0.05)), loader, options),
        tercet.GammaVarianceStage(variance, optimizer, loader, tercet.SupervisedStageOptions(5)),
        tercet.PosteriorStage(tercet.BayesByBackprop(), loader, 128, last),
    )
    history = through(*stages, state=tercet.TrainingState(jax.random.PRNGKey(0))).metric_history
    error = np.abs(np.asarray(mean(X[:64])) - Y[:64]).mean()
    assert min(history["mean/validation/loss"]) == pytest.approx(error, rel=1e-5)
    assert len(history["mean/train/coverage"]) == 30
    assert len(history["variance/validation/nll"]) == 5
    assert history["posterior/validation/coverage"][-1] == pytest.approx(0.5, abs=0.15)
    assert {event.stage for event in events} == {"mean", "posterior"}
    assert store.exists("mean/best") and store.exists("posterior/best")

    dist = stages[2].predict(jnp.asarray(X), jax.random.PRNGKey(1))
    assert_array_equal(dist.draws, stages[2].predict(X, jax.random.key(1), 7).draws)
    assert_allclose(jax.jit(lambda d: d.mean())(dist), dist.mean(), atol=1e-6)
    plain = stages[1].predict(X)
    assert_allclose(plain.mean(), mean(X), atol=1e-6)
    assert_allclose(plain.variance(), variance(X).mean(), rtol=1e-5)


def test_the_key_decides_the_run():
    def result(key):
        stages = mean_stage(Network()), variance_stage(), posterior_stage()
        return draws(through(*stages, state=tercet.TrainingState(rng_state=key)))

    assert_array_equal(result(jax.random.key(3)), result(jax.random.PRNGKey(3)))
    assert not np.allclose(result(jax.random.key(3)), result(jax.random.key(4)))


def test_a_custom_loss_sees_the_loaders_own_rows_and_weights():
    def loss(model, inputs, targets, sample_weight, key, training):
        assert (sample_weight.ndim, training) == (1, False)
        return jnp.average(-model(inputs).log_prob(targets)[:, 0], weights=sample_weight)

    squared, weight, model = Y[:33] ** 2, np.arange(33.0), head()
    loader = serving([], batches(X[:33], squared, weight))
    stage = variance_stage(
        model, epochs=2, validation=tercet.HeldOutValidation(model, loader, loss)
    )
    result, gamma = run(stage, through(mean_stage())), model(X[:33]).to_numpy()
    each = -stats.gamma.logpdf(squared, gamma.concentration, scale=1 / gamma.rate)[:, 0]
    assert result.metrics["validation/loss"] == pytest.approx(np.average(each, 0, weight), rel=1e-4)
    assert set(result.metrics) == {"train/loss", "validation/loss"}


def test_events_tell_each_epoch_and_the_early_stop():
    events, stopper = Recorder(), tercet.EarlyStopper(patience=1, min_delta=100.0)
    stage = mean_stage(validation_loader=VALIDATION, early_stopper=stopper, event_sinks=[events])
    history = through(stage).metric_history
    assert [(event.name, event.step) for event in events] == [
        ("stage_start", 0),
        *[("epoch_end", 0), ("validation_end", 0), ("best_model", 0)],
        *[("epoch_end", 1), ("validation_end", 1), ("epoch_end", 2), ("validation_end", 2)],
        *[("early_stop", 2), ("stage_end", 2)],
    ]
    for event in events:
        for name, value in event.metrics.items():
            assert history[f"{event.stage}/{event.split}/{name}"][event.step] == value


def test_a_stopper_can_maximise_a_training_metric():
    stopper = tercet.EarlyStopper("loss", "max", patience=0, source="train")
    result = run(mean_stage(early_stopper=stopper), tercet.TrainingState())
    assert (result.epochs, result.best_epoch) == (2, 0)
    assert result.loss == result.state.metric_history["mean/train/loss"][0]


def test_a_stopper_on_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'mae'.*loss, nll, rmse"):
        through(mean_stage(validation_loader=VALIDATION, early_stopper=tercet.EarlyStopper("mae")))


def test_the_shipped_sinks_show_the_history(monkeypatch):
    logged, screen = [], io.StringIO()
    monkeypatch.setattr("sys.stderr", screen)
    tracker = SimpleNamespace(log_metrics=lambda values, *, step: logged.append((step, values)))
    sinks = [tercet.TrackerSink(tracker), tercet.ProgressBar(enabled=True)]
    losses = through(mean_stage(epochs=3, event_sinks=sinks)).metric_history["mean/train/loss"]
    assert logged == [(step, {"mean/train/loss": loss}) for step, loss in enumerate(losses)]
    assert f"mean  train loss {losses[-1]:.4g}" in screen.getvalue()


def test_nothing_compiles_after_the_first_validated_epoch_or_in_a_second_run():
    def run_both():
        counts = {}

        def on_event(event):
            counts.setdefault((event.stage, event.name), len(seen))

        options = {
            "epochs": 4,
            "validation_loader": VALIDATION,
            "early_stopper": tercet.EarlyStopper(),
            "checkpoint_store": tercet.InMemoryCheckpointStore(),
            "event_sinks": [SimpleNamespace(on_event=on_event)],
            "loader": tercet.ArrayLoader(X[:100], Y[:100], 32),
        }
        stages = mean_stage(**options), variance_stage(**options)
        for stage in stages:  # a rate that no other test uses, so that the first run has to compile
            stage.optimizer = tercet.create_optimizer(stage.model, optax.adam(0.031))
        state = tercet.TrainingState()
        with compilations() as seen:
            for stage in stages:
                run(stage, state)
                assert len(seen) == counts[stage.name, "validation_end"]
        return seen

    assert sum("_scan" in name for name in run_both()) == 2
    assert run_both() == []


def test_a_gaussian_head_is_trained_by_likelihood():
    model = tercet.GaussianHead(2, 1, rngs=nnx.Rngs(0))
    result = run(mean_stage(model, LOADER, epochs=100), tercet.TrainingState())
    dist = model(X).to_numpy()
    assert dist.scale.mean() == pytest.approx(0.5, rel=0.15)
    assert result.loss == pytest.approx(-dist.log_prob(Y).mean(), abs=0.05)
