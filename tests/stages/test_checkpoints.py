import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from linear_gaussian import run
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from small_runs import (
    VALIDATION,
    Network,
    Recorder,
    X,
    Y,
    draws,
    mean_stage,
    numpy_start,
    posterior_stage,
    through,
    variance_stage,
    weights,
)

import tercet
from tercet.stages.resuming import Pace

TESTS = Path(__file__).parents[1]
KILLED_RUN = """
import os, signal, sys, types
from small_runs import *

def kill(event):
    if event.name == "epoch_end" and event.step == 10:
        os.kill(os.getpid(), signal.SIGKILL)

kept = {"checkpoint_store": tercet.DirectoryCheckpointStore(sys.argv[1]), "checkpoint_every": 4}
sinks = [types.SimpleNamespace(on_event=kill)]
method = tercet.PreconditionedSGLD(1e-3, burn_in=16, thinning=2)
through(
    mean_stage(Network(), **kept),
    variance_stage(**kept),
    posterior_stage(method, event_sinks=sinks, **kept),
)
"""
PSGLD = tercet.PreconditionedSGLD(1e-3, burn_in=16, thinning=2)


@pytest.fixture(scope="module")
def unbroken():
    store = tercet.InMemoryCheckpointStore()
    kept = {"checkpoint_store": store}
    stages = mean_stage(Network(), **kept), variance_stage(**kept), posterior_stage(PSGLD, **kept)
    return SimpleNamespace(state=through(*stages), store=store)


def restored(store, *stages):
    state = tercet.TrainingState(rng_state=jax.random.key(0))
    for stage in stages:
        stage.restore(state, store.load(f"{stage.name}/best"))
    return state


def interrupting(epoch):
    def on_event(event):
        if event.name == "epoch_end" and event.step == epoch:
            raise KeyboardInterrupt

    return [SimpleNamespace(on_event=on_event)]


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_a_killed_process_is_restored_and_resumed_in_another(unbroken, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path], cwd=TESTS, timeout=300)
    assert killed.returncode == -signal.SIGKILL
    store, events = tercet.DirectoryCheckpointStore(tmp_path), Recorder()
    assert not store.exists("posterior/best")
    state = restored(store, mean_stage(Network(seed=5)), variance_stage())
    run(posterior_stage(PSGLD, checkpoint_store=store, event_sinks=[events]), state)
    assert [event.step for event in events if event.name == "epoch_end"] == list(range(8, 20))
    assert state.metric_history == unbroken.state.metric_history
    assert_array_equal(draws(state), draws(unbroken.state))


def test_the_mean_stage_resumes_with_its_optimiser_dropout_and_best_epoch(tmp_path):
    def stage(**options):
        stopper = tercet.EarlyStopper(patience=6)
        return mean_stage(Network(), validation_loader=VALIDATION, early_stopper=stopper, **options)

    whole = run(first := stage(), tercet.TrainingState())
    store, events = tercet.DirectoryCheckpointStore(tmp_path), Recorder()
    broken_at = whole.best_epoch + 2
    kept = {"checkpoint_store": store, "checkpoint_every": 1}
    with pytest.raises(KeyboardInterrupt):
        run(stage(event_sinks=interrupting(broken_at), **kept), tercet.TrainingState())
    with pytest.warns(UserWarning, match="did not finish"):
        restored(store, early := stage())
    assert_equal(weights(early.model), weights(first.model))

    resumed = run(second := stage(event_sinks=[events], **kept), tercet.TrainingState())
    assert events[1].step == broken_at + 1
    assert resumed.state.metric_history == whole.state.metric_history
    assert_equal(weights(second.model), weights(first.model))
    with pytest.raises(ValueError, match="has ended"):
        stage().restore(tercet.TrainingState(), store.load("mean/latest"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"rate": 0.01}, "optimizer"),
        (lambda: {"model": Network(seed=1)}, "starting weights"),
        (lambda: {"model": Network(activation=nnx.relu)}, "relu"),
        (lambda: {"loader": tercet.ArrayLoader(X, -Y, 32)}, "data"),
    ],
)
def test_another_runs_periodic_checkpoint_is_not_resumed(change, message):
    store = tercet.InMemoryCheckpointStore()
    with pytest.raises(KeyboardInterrupt):
        through(mean_stage(Network(), checkpoint_store=store, event_sinks=interrupting(2)))
    with pytest.raises(ValueError, match=f"another, unfinished run.*{message}"):
        through(mean_stage(**({"model": Network()} | change()), checkpoint_store=store))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: Network(width=1), r"hidden/bias is \(1,\) here but \(4,\) in the checkpoint"),
        (lambda: Network(activation=nnx.relu), "activation is relu here but tanh"),
    ],
)
def test_another_architecture_is_refused_and_left_unchanged(unbroken, model, message):
    stage, state = mean_stage(model()), tercet.TrainingState()
    with pytest.raises(ValueError, match=message):
        stage.restore(state, unbroken.store.load("mean/best"))
    assert state == tercet.TrainingState()
    assert_equal(weights(stage.model), weights(model()))


def test_another_run_stage_or_method_is_refused(unbroken):
    store, other = unbroken.store, through(mean_stage(Network(seed=1)))
    with pytest.raises(ValueError, match="another run, with other weights in mean_model"):
        variance_stage().restore(other, store.load("variance/best"))
    with pytest.raises(ValueError, match="from the mean stage"):
        variance_stage().restore(other, store.load("mean/best"))
    state = restored(store, mean_stage(Network()), variance_stage())
    with pytest.raises(ValueError, match="BayesByBackprop here but PreconditionedSGLD"):
        posterior_stage().restore(state, store.load("posterior/best"))
    with pytest.raises(ValueError, match="noise is averaged here but fixed"):
        stage = posterior_stage(PSGLD, settings={"noise": "averaged"})
        stage.restore(state, store.load("posterior/best"))
    assert state.lifecycle_state is tercet.StageState.VARIANCE_READY


@pytest.mark.parametrize(
    ("key", "expected"), [("best", "expected.csv"), ("latest", "expected-resumed.csv")]
)
@pytest.mark.parametrize(("version", "step"), [(1, 8), (2, 4)])
def test_released_checkpoints_still_predict_the_same(key, expected, version, step):
    folder, events = TESTS / "fixtures" / f"checkpoint-format-{version}", Recorder()
    store, stage = (
        tercet.DirectoryCheckpointStore(folder),
        posterior_stage(PSGLD, event_sinks=[events]),
    )
    state = restored(store, mean_stage(Network(seed=5)), variance_stage())
    stage.restore(state, store.load(f"posterior/{key}"))
    if key == "latest":
        stage.train(state)
        assert events[0].step == step
    table = np.loadtxt(folder / expected, delimiter=",", skiprows=1)
    dist = stage.predict(table[:, :2]).to_numpy()[:, 0].moment_matched()
    found = np.c_[dist.mean(), dist.aleatoric_variance, dist.epistemic_variance]
    assert_allclose(found, table[:, 2:], rtol=1e-4)


def test_a_released_network_still_predicts_the_same():
    path = TESTS / "fixtures" / "network-format-2.tercet"
    table = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)
    dist = tercet.StagedNetwork.load(path, Network(seed=5)).predict(table[:, :2])[:, 0]
    dist = dist.moment_matched()
    found = np.c_[dist.mean(), dist.aleatoric_variance, dist.epistemic_variance]
    assert_allclose(found, table[:, 2:], rtol=1e-4)


def test_a_finished_run_is_kept_until_a_second_one_has_a_result():
    store = tercet.InMemoryCheckpointStore()
    options = {"checkpoint_store": store, "validation_loader": VALIDATION}
    options["early_stopper"] = tercet.EarlyStopper()
    through(first := mean_stage(Network(), **options), variance_stage(checkpoint_store=store))
    with pytest.raises(KeyboardInterrupt):
        through(mean_stage(Network(seed=1), event_sinks=interrupting(3), **options))
    restored(store, again := mean_stage(Network()))
    assert_equal(weights(again.model), weights(first.model))

    for _ in range(2):  # as when the second run is interrupted in its next stage, and repeated
        through(second := mean_stage(Network(seed=1), **options))
    for key, expected in [("mean/best", second), ("mean/previous", first)]:
        again.restore(state := tercet.TrainingState(), store.load(key))
        assert_equal(weights(again.model), weights(expected.model))
    variance_stage().restore(state, store.load("variance/best"))


def test_a_model_in_bfloat16_is_restored(tmp_path):
    def stage(seed):
        settings = {"param_dtype": jnp.bfloat16, "kernel_init": numpy_start(seed)}
        model, store = (
            nnx.Linear(2, 1, **settings, rngs=nnx.Rngs(0)),
            tercet.DirectoryCheckpointStore(tmp_path),
        )
        return mean_stage(model, checkpoint_store=store)

    through(trained := stage(0))
    restored(trained.options.checkpoint_store, again := stage(1))
    assert again.model.kernel.dtype == jnp.bfloat16
    assert_array_equal(again.model.kernel[...], trained.model.kernel[...])
    assert_allclose(np.float32(again.model.kernel[...]), [[1], [-0.5]], atol=0.2)


@pytest.mark.parametrize(("cost", "saves"), [(0.01, 30), (2.0, 2)])
def test_slow_checkpoints_are_spaced_out(monkeypatch, cost, saves):
    clock, saved, pace = [1.0], [], Pace(None)
    monkeypatch.setattr(
        "tercet.stages.resuming.time", SimpleNamespace(monotonic=lambda: sum(clock))
    )
    for epoch in range(1, 31):
        clock.append(1.0)
        pace.save_if_due(epoch, lambda: (clock.append(cost), saved.append(None)))
    assert len(saved) == saves
