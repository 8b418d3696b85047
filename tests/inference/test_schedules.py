from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_runs import VALIDATION, X, posterior_stage, through, warm

import tercet
from tercet.inference import posteriors


def test_psgld_follows_its_equations_and_retains_the_stated_steps():
    # log p = -(position - 1)^2, so g = 2 (position - 1).
    problem = SimpleNamespace(
        start=np.array([3.0, -1.0], np.float32),
        steps=9,
        family=None,
        log_density=lambda position, batch: -((position - 1) ** 2).sum(),
        loss=lambda log_density: {},
    )
    method = tercet.PreconditionedSGLD(0.1, burn_in=2, thinning=3, decay=0.8, stability=0.01)
    state, step = method.init(problem, 0), jax.jit(lambda s, k: method.step(problem, s, None, k))
    path, v = [problem.start], 0.0
    for index in range(9):
        noise = np.asarray(state.next_noise)
        state, _ = step(state, jax.random.key(index))
        g = 2 * (path[-1] - 1)
        v = 0.8 * v + 0.2 * g**2
        size = 0.1 / (0.01 + v**0.5)
        path.append(path[-1] - size / 2 * g + size**0.5 * noise)
    assert_allclose(method.posterior(problem, state).positions, [path[5], path[8]], atol=1e-5)


def test_psgld_drops_half_of_its_run_unless_it_is_told_otherwise():
    def kept(*schedule):
        stage = posterior_stage(tercet.PreconditionedSGLD(1e-3, *schedule), num_draws=10)
        return through(stage, state=warm()).model_components["posterior"].positions

    assert_allclose(kept(), kept(0)[43::4], atol=1e-6)  # steps 44, 48, ... 80


def test_the_samplers_ask_for_full_precision_in_their_products():
    family = through(posterior_stage(), state=warm()).model_components["posterior"].family
    program = str(
        jax.make_jaxpr(jax.grad(lambda at: family.outputs(at, X).mean.sum()))(family.start)
    )
    assert program.count("precision=(Precision.HIGHEST") == program.count("dot_general") > 0


def test_draws_go_to_the_device_once_however_many_the_rows(monkeypatch):
    draws = through(posterior_stage(), state=warm()).model_components["posterior"].draws(0, 64)
    calls, outputs = [], posteriors._outputs
    monkeypatch.setattr(posteriors, "_outputs", lambda *at: calls.append(at) or outputs(*at))
    draws.moments(np.tile(X, (16, 1)))
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(calls))
    sent = {id(positions): len(positions) for _, positions, *_ in calls}
    assert sum(sent.values()) == 64 and len(calls) > len(sent)


def test_epochs_before_the_first_retained_sample_record_no_validation():
    method, store = tercet.PreconditionedSGLD(1e-3, 8, 5), tercet.InMemoryCheckpointStore()
    stage = posterior_stage(method, epochs=6, validation_loader=VALIDATION, checkpoint_store=store)
    state = through(stage, state=warm())
    assert state.model_components["posterior"].num_draws == 3  # steps 13, 18 and 23 of 24
    assert len(state.metric_history["posterior/train/loss"]) == 6
    assert len(state.metric_history["posterior/validation/nll"]) == 3
    assert store.load("posterior/best").metadata["status"] == "finalized"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tercet.PreconditionedSGLD(0.0), "step_size"),
        (lambda: tercet.PreconditionedSGLD(1e-3, burn_in=-1), "burn_in"),
        (lambda: tercet.PreconditionedSGLD(1e-3, thinning=0), "thinning"),
        (lambda: tercet.PreconditionedSGLD(1e-3, decay=1.0), "decay"),
        (lambda: tercet.BayesByBackprop(initial_std=0.0), "initial_std"),
        (lambda: tercet.Laplace("kronecker"), "structure"),
        (lambda: tercet.IsotropicGaussianPrior(float("nan")), "precision"),
    ],
)
def test_a_bad_setting_is_named(build, message):
    with pytest.raises(tercet.TercetError, match=message):
        build()
