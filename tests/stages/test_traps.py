"""Inputs that could give a silently wrong result. Each is right, or refused with its cause."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from linear_gaussian import run
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from small_runs import (
    LOADER,
    VALIDATION,
    Network,
    Recorder,
    X,
    Y,
    batches,
    draws,
    head,
    linear,
    mean_stage,
    posterior_stage,
    serving,
    through,
    variance_stage,
    warm,
    weights,
)

import tercet

PSGLD = tercet.PreconditionedSGLD(1e-3)
LAPLACE = tercet.Laplace(tune_prior=False)
STAGES = {
    "mean": (mean_stage, tercet.TrainingState),
    "variance": (variance_stage, lambda: through(mean_stage())),
    "posterior": (posterior_stage, warm),
}


def fitted_mean(x, y):
    """A state whose mean is the least-squares line, however large the targets."""
    model = linear()
    state = through(mean_stage(model, epochs=1))
    *kernel, bias = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y.astype(float))[0]
    model.kernel[...], model.bias[...] = jnp.asarray(np.array(kernel)), jnp.asarray(bias)
    return state


@pytest.mark.parametrize("factor", [1e-10, 2e-3, 1e6, 1e10])
def test_scaling_the_targets_scales_the_variance_by_the_square(factor):
    def variance(y):
        model = head()
        through(variance_stage(model, tercet.ArrayLoader(X, y, 32)), state=fitted_mean(X, y))
        return np.asarray(model(X).mean(), float)

    assert variance(Y).mean() == pytest.approx(0.25, rel=0.2)
    assert_allclose(variance(factor * Y) / factor**2, variance(Y), rtol=2e-3)


@pytest.mark.parametrize(
    "method", [tercet.BayesByBackprop(optax.adam(0.1)), tercet.PreconditionedSGLD(0.1)], ids=type
)
def test_a_prior_that_drags_the_posterior_away_is_named(method):
    y = 100 * Y + 500
    loader = tercet.ArrayLoader(X, y, 32)
    state = through(variance_stage(loader=loader), state=fitted_mean(X, y))
    unit = {"prior": tercet.IsotropicGaussianPrior()}
    with pytest.raises(ValueError, match=r"IsotropicGaussianPrior.*scale"):
        run(posterior_stage(method, loader, epochs=1000, settings=unit), state)
    assert state.lifecycle_state is tercet.StageState.VARIANCE_READY
    wide = {"prior": tercet.IsotropicGaussianPrior(1e-6)}
    run(posterior_stage(LAPLACE, loader, epochs=1, settings=wide), state)
    assert np.std(draws(state).mean(axis=0) - y) == pytest.approx(50, rel=0.15)


def test_the_default_prior_is_for_targets_on_a_unit_scale_whatever_their_own():
    y = 100 * Y + 500
    loader = tercet.ArrayLoader(X, y, 32)
    stages = mean_stage(None, loader), variance_stage(None, loader), posterior_stage(PSGLD, loader)
    assert np.std(draws(through(*stages)).mean(axis=0) - y) == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize("name", STAGES)
def test_flat_targets_are_refused_in_training_and_validation(name):
    (stage, start), flat = STAGES[name], batches(X[:64], Y[:64, 0])
    with pytest.raises(ValueError, match=r"targets\[:, None\]"):
        run(stage(loader=serving(flat * 2)), start())
    with pytest.raises(ValueError, match=r"targets\[:, None\]"):
        run(stage(validation_loader=serving([], flat)), start())


def settled_stage(loader):
    """One validated epoch that moves nothing, of a line that has converged on these rows."""
    through(first := mean_stage(None, loader, 1500, 2e-3))
    return mean_stage(first.model, loader, 1, 0.0, validation_loader=loader)


def test_a_one_row_last_batch_weighs_as_one_row():
    # The last row is an outlier, which would count 32 times if batches weighed the same.
    x, y = X[:97], np.r_[Y[:96], [[8.0]]].astype(np.float32)
    loader, design = serving(batches(x, y), batches(x, y)), np.c_[np.ones(97), x]
    mean = settled_stage(loader)
    state = through(mean)
    fitted = np.asarray(mean.model(x))
    assert_allclose(fitted, design @ np.linalg.lstsq(design, y)[0], atol=0.03)
    squared, history = np.mean((y - fitted) ** 2), state.metric_history
    assert history["mean/validation/rmse"][-1] == pytest.approx(squared**0.5, rel=1e-5)
    assert history["mean/train/loss"][-1] == pytest.approx(squared, rel=5e-3)

    variance = variance_stage(None, loader, 1, 0.0, validation_loader=loader)
    nll = -run(variance, state).metrics["validation/nll"]
    assert nll == pytest.approx(variance.predict(x).to_numpy().log_prob(y).mean(), rel=1e-5)
    noise = float(variance.predict(x).variance()[0, 0])
    assert noise == pytest.approx(squared, rel=1e-4)

    run(posterior_stage(LAPLACE, loader, 1, rows=97), state)
    posterior, matrix = state.model_components["posterior"], design.T @ design / noise + np.eye(3)
    assert_allclose(posterior.loc, np.linalg.solve(matrix, design.T @ y[:, 0] / noise), atol=1e-4)
    assert_allclose(posterior.scale @ posterior.scale.T, np.linalg.inv(matrix), atol=1e-6)


def test_a_wrong_dataset_size_is_refused_unless_the_loader_subsamples():
    for rows in (96, 160, 12800):
        with pytest.raises(ValueError, match=f"{rows}, but an epoch delivers 128"):
            run(posterior_stage(rows=rows), warm())

    def spread(rows, **settings):
        stage = posterior_stage(LAPLACE, epochs=1, rows=rows, settings=settings)
        return draws(through(stage, state=warm())).std(axis=0).mean()

    assert spread(12800, subsamples=True) == pytest.approx(spread(128) / 10, rel=0.01)
    assert spread(159) < spread(128)


def three_stages(*arrays):
    loader = serving(batches(*arrays), batches(*arrays))
    options = {"loader": loader, "validation_loader": loader}
    stages = mean_stage(**options), variance_stage(**options), posterior_stage(**options)
    return through(*stages)


def test_a_zero_weight_row_has_no_effect():
    weight = (np.arange(128) % 5 != 0).astype(float)
    dead = weight[:, None] == 0
    clean = three_stages(X, Y, weight)
    spoilt = three_stages(np.where(dead, 1e6, X), np.where(dead, np.nan, Y), weight)
    assert spoilt.metric_history == clean.metric_history
    assert_array_equal(draws(spoilt), draws(clean))


def test_weights_give_the_weighted_fit_and_weighted_scores():
    weight = np.where(Y[:, 0] > X[:, 0], 3.0, 0.5)
    loader = serving(batches(X, Y, weight), batches(X, Y, weight))
    mean = settled_stage(loader)
    design = np.c_[np.ones(128), X]
    state, gram = through(mean), design.T * weight @ design
    fitted = np.asarray(mean.model(X))
    assert_allclose(fitted, design @ np.linalg.solve(gram, design.T * weight @ Y), atol=0.02)
    squared = np.average((Y - fitted)[:, 0] ** 2, weights=weight)
    assert state.metric_history["mean/validation/loss"][-1] == pytest.approx(squared, rel=1e-5)
    through(variance_stage(None, loader, 1, 0.0), posterior_stage(LAPLACE, loader, 1), state=state)
    scale = state.model_components["posterior"].scale
    assert_allclose(scale @ scale.T, np.linalg.inv(gram / squared + np.eye(3)), atol=1e-6)


@pytest.mark.parametrize("name", STAGES)
def test_a_negative_weight_is_refused(name):
    (stage, start), bad = STAGES[name], batches(X, Y, np.r_[np.ones(127), -1])
    with pytest.raises(ValueError, match=f"{name} stage.*train.*negative"):
        run(stage(loader=serving(bad)), start())
    with pytest.raises(ValueError, match=f"{name} stage.*validation.*negative"):
        run(stage(validation_loader=serving([], bad)), start())


@pytest.mark.parametrize("build", [linear, Network])
def test_a_huge_psgld_step_is_named(build):
    with pytest.raises(ValueError, match="step_size"):
        run(posterior_stage(tercet.PreconditionedSGLD(1e4)), warm(build))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (tercet.PreconditionedSGLD(1e-3, burn_in=79), "retain 1 of the two"),
        (tercet.PreconditionedSGLD(1e-3, thinning=100), "retain 0 of the two"),
        (tercet.SGHMC(burn_in=1000), "retain 0 of the two"),
        (tercet.MCDropout(), "nnx.Dropout"),
    ],
)
def test_a_method_that_cannot_give_a_spread_is_refused_before_training(method, message):
    events = Recorder()
    with pytest.raises(ValueError, match=message):
        run(posterior_stage(method, event_sinks=[events]), warm())
    assert events == []


class Normalised(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm = nnx.BatchNorm(2, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.3, rngs=rngs)
        self.out = nnx.Linear(2, 1, rngs=rngs)

    def __call__(self, x):
        return self.out(self.dropout(self.norm(x)))


def test_dropout_and_batch_norm_act_in_training_alone():
    x, model = X + 3, Normalised()
    loader = tercet.ArrayLoader(x, Y, 32)
    state = through(mean_stage(model, loader, validation_loader=serving([], batches(x, Y))))
    trained, history = weights(model), state.metric_history
    assert_allclose(trained["norm/mean"], x.mean(axis=0), atol=0.1)
    assert np.mean(history["mean/train/loss"][-10:]) > 1.1 * history["mean/validation/loss"][-1]
    assert_allclose(model(x[:1]), model(x)[:1], atol=1e-6)

    cold = tercet.BayesByBackprop(optax.sgd(0.0), initial_std=1e-7)
    through(variance_stage(loader=loader), posterior_stage(cold, loader), state=state)
    assert_equal(weights(model), trained)
    assert_allclose(draws(state, x) - np.asarray(model(x)), 0, atol=1e-5)


class OnSharedLayer(nnx.Module):
    def __init__(self, mean):
        self.hidden, self.head = mean.hidden, tercet.GammaHead(4, 1, rngs=nnx.Rngs(0))

    def __call__(self, x):
        return self.head(jnp.tanh(self.hidden(x)))


def test_shared_layers_are_left_alone_and_inferred_once():
    mean = Network()
    state, variance = through(mean_stage(mean)), OnSharedLayer(mean)
    trained = weights(mean)
    run(variance_stage(variance), state)
    assert_equal(weights(mean), trained)
    assert weights(variance)["head/linear/kernel"].any()

    stage = posterior_stage(PSGLD, settings={"noise": "averaged"})
    run(stage, state)
    assert_equal(weights(mean), trained)
    posterior = state.model_components["posterior"]
    assert posterior.positions.shape == (32, 17 + 10)
    assert np.asarray(stage.predict(X).aleatoric_variance).std(axis=0).min() > 0


def test_an_early_stopper_with_no_store_brings_back_the_best_weights():
    # Validation wants the opposite line, so it gets worse as training succeeds.
    opposite = serving([], batches(X[:64], -Y[:64]))
    stopper = tercet.EarlyStopper(metric="loss", mode="min", patience=3)
    stage = mean_stage(validation_loader=opposite, early_stopper=stopper)
    result = run(stage, tercet.TrainingState())
    history = result.state.metric_history["mean/validation/loss"]
    assert result.epochs == len(history) == np.argmin(history) + 5
    error = np.mean((np.asarray(stage.model(X[:64])) + Y[:64]) ** 2)
    assert error == pytest.approx(min(history), rel=1e-5)


@pytest.mark.parametrize("field", ["inputs", "targets"])
@pytest.mark.parametrize("name", STAGES)
def test_nan_in_a_later_batch_names_stage_and_cause(name, field):
    def loader(*, split, epoch):
        arrays = {"inputs": X.copy(), "targets": Y.copy()}
        arrays[field][70] = np.nan if epoch == 2 else 0
        return batches(*arrays.values())

    build, start = STAGES[name]
    stage, state = build(loader=loader), start()
    reached = state.lifecycle_state if name != "mean" else tercet.StageState.INITIALIZED
    with pytest.raises(ValueError, match=f"{name} stage: epoch 2.*NaN.*{field}"):
        run(stage, state)
    assert state.lifecycle_state is reached
    for model in state.model_components.values():
        assert all(np.isfinite(array).all() for array in weights(model).values())


def test_a_diverging_optimiser_leaves_the_weights_as_they_were():
    model = linear()
    optimizer = tercet.create_optimizer(model, optax.sgd(1e3))
    options = tercet.SupervisedStageOptions(20)
    with pytest.raises(tercet.TrainingError, match=r"mean stage.*learning rate"):
        run(tercet.MeanStage(model, optimizer, LOADER, options), tercet.TrainingState())
    assert_equal(weights(model), weights(linear()))


@pytest.mark.parametrize(
    "method",
    [tercet.BayesByBackprop(), PSGLD, tercet.Laplace(), tercet.MCLMC(), tercet.SGHMC()],
    ids=type,
)
def test_no_guard_fires_on_a_first_try(method):
    for seed in range(8):
        rows = slice(8 * seed, 8 * seed + 8)
        loader = serving(batches(X[rows], (1 + seed) * Y[rows] + seed))
        state = through(
            mean_stage(linear(seed), loader, epochs=3),
            variance_stage(None, loader, epochs=3),
            posterior_stage(method, loader, epochs=3, rows=8, validation_loader=VALIDATION),
        )
        assert np.isfinite(draws(state)).all()
