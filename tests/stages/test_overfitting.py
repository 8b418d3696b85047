"""A network with more parameters than rows, run stage by stage, against the noise that is known."""

from functools import cache, partial

import jax
import numpy as np
import pytest
from flax import nnx
from linear_gaussian import run
from small_runs import mean_stage, posterior_stage, serving, through, variance_stage

import tercet
from tercet.inference.priors import DefaultPrior

NOISE_SD = 0.3
RNG = np.random.default_rng(0)
INPUTS = RNG.uniform(-2, 2, (2640, 10))
TARGETS = RNG.normal(np.sin(2 * INPUTS[:, :1]) + INPUTS[:, 1:2] / 2, NOISE_SD)
(X, X_TEST), (Y, Y_TEST) = np.split(INPUTS, [640]), np.split(TARGETS, [640])
LOADER = tercet.ArrayLoader(X, Y, 64, validation_fraction=0.2)
SGHMC, LAPLACE = (tercet.SGHMC(), 500), (tercet.Laplace(), 1)


class Wide(nnx.Module):
    def __init__(self, head=nnx.Linear, last=None):
        rngs, self.last = nnx.Rngs(0), last
        self.hidden, self.head = nnx.Linear(10, 64, rngs=rngs), head(64, 1, rngs=rngs)

    def __call__(self, x):
        output = self.head(nnx.tanh(self.hidden(x)))
        return output if self.last is None else self.last(output)


@cache
def warm(loader=LOADER, **options):
    first = mean_stage(Wide(), loader, 200, 0.01, **options)
    return through(first, variance_stage(Wide(tercet.GammaHead), loader, 200, **options))


def predictive(state, method, epochs, loader=LOADER, safeguard=True, **settings):
    rows = loader.dataset_size
    stage = posterior_stage(method, loader, epochs, rows, settings, safeguard=safeguard)
    run(stage, state.branch())
    return stage.predict(X_TEST).to_numpy()


def coverage(dist):
    return np.mean(abs(dist.cdf(Y_TEST) - 0.5) < 0.45)


def assert_calibrated(dist):
    assert 0.85 < coverage(dist) < 0.95
    assert np.mean(dist.aleatoric_variance**0.5) == pytest.approx(NOISE_SD, rel=0.3)


@pytest.mark.parametrize(
    ("method", "settings"), [(SGHMC, {}), (SGHMC, {"noise": "averaged"}), (LAPLACE, {})]
)
def test_the_intervals_cover_and_the_noise_is_the_true_one(method, settings):
    assert_calibrated(predictive(warm(), *method, **settings))


def test_doubt_that_a_last_layer_cannot_hold_still_widens_the_intervals():
    dist = predictive(warm(), *LAPLACE, inferred_subnetwork=nnx.PathContains("head"))
    assert 0.85 < coverage(dist) < 0.95


def test_without_the_safeguards_the_same_run_learns_its_rows_by_heart():
    stage = variance_stage(Wide(tercet.GammaHead), LOADER, 200, safeguard=False)
    through(mean_stage(Wide(), LOADER, 200, 0.01, safeguard=False), stage)
    assert coverage(stage.predict(X_TEST).to_numpy()) < 0.6


def test_an_early_stopper_of_ones_own_is_no_worse():
    state = warm(validation_loader=LOADER, early_stopper=tercet.EarlyStopper())
    assert_calibrated(predictive(state, *SGHMC))


@cache
def unsplit(unit=1, origin=0):
    loader = tercet.ArrayLoader(X[:512], origin + unit * Y[:512], 64)
    return predictive(warm(loader), *LAPLACE, loader)


def test_with_no_validation_split_some_rows_are_set_aside():
    assert_calibrated(unsplit())


@pytest.mark.parametrize(("unit", "origin"), [(5, 300), (0.01, 0)])
def test_the_targets_units_change_nothing(unit, origin):
    found = (unsplit(unit, origin).interval(0.9) - origin) / unit
    assert np.mean(abs(found - unsplit().interval(0.9))) < 0.1 * NOISE_SD


def test_networks_are_drawn_from_the_density_that_the_default_prior_states():
    # Stein's identity: under any density, E[w d log p / dw] = -1 for each parameter.
    state = through(posterior_stage(LAPLACE[0], LOADER, 1, 512), state=warm().branch())
    family, rng = state.model_components["posterior"].family, np.random.default_rng(0)
    positions = np.stack([family.draw_from(DefaultPrior(), rng) for _ in range(200)])
    slopes = jax.jit(jax.vmap(jax.grad(partial(family.log_prior, DefaultPrior()))))(positions)
    assert family.widths is not None
    assert np.mean(positions * np.asarray(slopes)) == pytest.approx(-1, abs=0.02)


@nnx.jit
def noise_variance(model):
    return model(X_TEST).mean().mean()


def test_a_second_round_stays_calibrated_and_takes_the_doubt_out_of_the_noise():
    state, stage = warm().branch(), variance_stage(Wide(tercet.GammaHead), LOADER, 50)
    before = noise_variance(state.model_components["variance_model"])
    run(posterior_stage(SGHMC[0], LOADER, SGHMC[1], 512), state)
    run(stage, state := state.next_round())
    after = noise_variance(stage.model)
    assert float(after) ** 0.5 == pytest.approx(NOISE_SD, rel=0.15)
    assert after < before
    assert_calibrated(predictive(state, *SGHMC))


def test_a_trained_mean_skips_its_stage_but_needs_rows_that_it_has_not_seen():
    state = tercet.TrainingState.from_trained_mean(warm().model_components["mean_model"])
    seen = serving(list(LOADER(split="train", epoch=0)))
    with pytest.raises(tercet.TercetError, match="rows that it has never seen"):
        run(variance_stage(Wide(tercet.GammaHead), seen), state.branch())
    run(variance_stage(Wide(tercet.GammaHead), LOADER, 200), state)
    assert_calibrated(predictive(state, *SGHMC))


def test_too_few_rows_to_hold_any_out_are_refused_once_they_are_learnt_by_heart():
    loader = serving([tercet.Batch(X[:64], Y[:64], np.arange(64) < 12)] * 8)
    state = through(mean_stage(Wide(), loader, 50, 0.01, safeguard=False))
    with pytest.raises(tercet.TercetError, match="learnt its 12 rows by heart"):
        run(
            variance_stage(
                loader=serving([tercet.Batch(X[:12], Y[:12])]), model=Wide(tercet.GammaHead)
            ),
            state,
        )


def test_targets_that_no_last_layer_can_be_moved_to_are_refused_by_their_scale():
    stage = mean_stage(Wide(last=nnx.softplus), tercet.ArrayLoader(X, 5 * Y + 300, 64))
    with pytest.raises(tercet.TercetError, match=r"mean is 300.*Standardised"):
        through(stage)
