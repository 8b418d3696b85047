"""What every inference method must do, whoever wrote it."""

from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import special, stats
from small_runs import (
    VALIDATION,
    Langevin,
    Network,
    X,
    compilations,
    draws,
    posterior_stage,
    through,
    warm,
    weights,
)

import tercet

METHODS = {
    "bbb": lambda: tercet.BayesByBackprop(optimizer=optax.adam(3e-3)),
    "psgld": lambda: tercet.PreconditionedSGLD(9e-4, burn_in=16, thinning=2),
    "dropout": lambda: tercet.MCDropout(optimizer=optax.adam(1e-3)),
    "laplace": tercet.Laplace,
    "mclmc": lambda: tercet.MCLMC(40),
    "sghmc": tercet.SGHMC,
    "langevin": lambda: Langevin(1e-4),
}
UNLIMITED = {"bbb", "dropout", "laplace"}
KEY = jax.random.key(1)


@pytest.fixture(scope="module", params=METHODS)
def trained(request):
    state, store, compiled_by = warm(Network), tercet.InMemoryCheckpointStore(), []
    before = {name: weights(model) for name, model in state.model_components.items()}

    def on_event(event):
        if event.name == "validation_end":
            compiled_by.append(len(seen))

    stage = posterior_stage(
        METHODS[request.param](),
        validation_loader=VALIDATION,
        checkpoint_store=store,
        event_sinks=[SimpleNamespace(on_event=on_event)],
    )
    with compilations() as seen:
        through(stage, state=state)
    return SimpleNamespace(
        name=request.param,
        method=METHODS[request.param],
        stage=stage,
        state=state,
        posterior=state.model_components["posterior"],
        store=store,
        before=before,
        early_compilations=seen[: compiled_by[0]],
        late_compilations=seen[compiled_by[0] :],
    )


def test_the_state_records_the_posterior_and_the_models_do_not_change(trained):
    state = trained.state
    assert state.lifecycle_state is tercet.StageState.POSTERIOR_READY
    assert state.parameter_roles["posterior"] is tercet.ParameterRole.POSTERIOR
    assert state.frozen_components == {"mean_model", "variance_model"}
    assert len(state.metric_history["posterior/train/loss"]) == 20
    for name, before in trained.before.items():
        assert_equal(weights(state.model_components[name]), before)


def test_a_draw_is_one_function(trained):
    whole = draws(trained.state)
    assert whole.shape[1:] == (128, 1)
    assert whole.std(axis=0).min() > 1e-4
    assert_allclose(draws(trained.state, X[[5, 5, 99]]), whole[:, [5, 5, 99]], atol=1e-6)
    assert_allclose(draws(trained.state, np.tile(X, (5, 1)))[:, -128:], whole, atol=1e-6)


def test_only_an_unlimited_posterior_takes_a_count(trained):
    posterior = trained.posterior
    if trained.name in UNLIMITED:
        assert posterior.num_draws is None
        assert posterior.sample_means(X, KEY, 3).shape == (3, 128, 1)
        other = posterior.sample_means(inputs=X, key=jax.random.key(2), num_samples=16)
        assert not np.allclose(other, draws(trained.state))
        with pytest.raises(ValueError, match="num_samples"):
            posterior.sample_means(X, KEY)
    else:
        assert posterior.num_draws == len(draws(trained.state)) == 32
        assert_array_equal(posterior.sample_means(X, jax.random.key(2)), draws(trained.state))
        with pytest.raises(ValueError, match="all its 32 draws"):
            posterior.sample_means(X, KEY, 32)


def test_predict_joins_the_draws_to_the_fixed_variance(trained):
    dist = trained.stage.predict(X, KEY)
    count = 32 if trained.name in UNLIMITED else None
    assert_array_equal(dist.draws, trained.posterior.sample_means(X, KEY, count))
    variance = trained.state.model_components["variance_model"](X).mean()
    assert_allclose(dist.aleatoric_variance, variance, rtol=1e-5)


def test_validation_scores_the_mixture(trained):
    rows = jax.tree.map(lambda *parts: np.concatenate(parts), *VALIDATION("validation", 0))
    dist = trained.stage.predict(rows.inputs).to_numpy()
    each = stats.norm.logpdf(rows.targets, dist.draws, dist.aleatoric_variance**0.5)
    nll = np.log(32) - special.logsumexp(each, axis=0).mean()
    history = trained.state.metric_history
    assert history["posterior/validation/nll"][-1] == pytest.approx(nll, rel=1e-6)
    crps = dist.crps(rows.targets).mean()
    assert history["posterior/validation/crps"][-1] == pytest.approx(crps, rel=0.05)
    assert nll < 1.2


def test_nothing_compiles_after_the_first_validated_epoch(trained):
    assert any("_scan" in name for name in trained.early_compilations)
    assert trained.late_compilations == []


def test_a_second_run_compiles_nothing_and_validation_leaves_training_alone(trained):
    state = warm(Network)
    with compilations() as seen:
        through(posterior_stage(trained.method()), state=state)
    assert seen == []
    assert_array_equal(draws(state), draws(trained.state))


def test_another_temperature_compiles_nothing(trained):
    state = warm(Network)
    with compilations() as seen:
        through(posterior_stage(trained.method(), settings={"temperature": 0.5}), state=state)
    assert seen == []
    assert not np.allclose(draws(state), draws(trained.state))


def test_the_checkpoint_restores_the_same_draws(trained):
    state, stage = warm(Network), posterior_stage(trained.method())
    stage.restore(state, trained.store.load("posterior/best"))
    assert state.lifecycle_state is tercet.StageState.POSTERIOR_READY
    assert state.metric_history == trained.state.metric_history
    assert_array_equal(draws(state), draws(trained.state))
    assert_array_equal(stage.predict(X, KEY).draws, trained.stage.predict(X, KEY).draws)


def test_the_checkpoint_holds_the_posterior_alone(trained):
    arrays = trained.store.load("posterior/best").arrays
    size = sum(array.size for name, array in arrays.items() if name.startswith("posterior/"))
    copies = {"bbb": 2, "dropout": 1, "laplace": 17 + 2}.get(trained.name, 32)
    assert size == copies * 17
    assert sum(array.size for array in arrays.values()) - size <= 8 * 3


def test_an_interrupted_run_resumes_exactly(trained):
    def interrupt(event):
        if event.name == "epoch_end" and event.step == 12:
            raise KeyboardInterrupt

    store, epochs = tercet.InMemoryCheckpointStore(), []
    options = {"checkpoint_store": store, "checkpoint_every": 5, "validation_loader": VALIDATION}
    sinks = [SimpleNamespace(on_event=interrupt)]
    with pytest.raises(KeyboardInterrupt):
        through(
            posterior_stage(trained.method(), event_sinks=sinks, **options), state=warm(Network)
        )
    sinks = [SimpleNamespace(on_event=lambda event: epochs.append(event.step))]
    resumed = posterior_stage(trained.method(), event_sinks=sinks, **options)
    state = through(resumed, state=warm(Network))
    assert min(epochs) == 10
    assert state.metric_history == trained.state.metric_history
    assert_array_equal(draws(state), draws(trained.state))


def test_only_optimising_methods_stop_early(trained):
    options = {"validation_loader": VALIDATION, "early_stopper": tercet.EarlyStopper(patience=1)}
    if trained.name not in ("bbb", "dropout"):
        with pytest.raises(ValueError, match="early stopping"):
            posterior_stage(trained.method(), **options)
        return
    state = through(posterior_stage(trained.method(), epochs=200, **options), state=warm(Network))
    history = state.metric_history["posterior/validation/nll"]
    best = int(np.argmin(history))
    assert len(history) == best + 3
    shorter = through(posterior_stage(trained.method(), epochs=best + 1), state=warm(Network))
    assert_array_equal(draws(state), draws(shorter))
