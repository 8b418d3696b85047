"""Simulation-based calibration of each inference method, with BlackJAX's NUTS as the reference.

Both models have a unit prior and known noise. Every method meets the same simulated tables and
starts from the same trained mean. Each finished check adds a line to RESULTS/sbc.jsonl and is
skipped by later runs.
"""

import argparse
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from table_summary import markdown
from tables import RESULTS, Record, append_record, read_records, stopwatch

import tercet
from tercet.checks import SBC, sbc, sbc_regressor
from tercet.predictive.numerics import numpy_generator

ROWS, BATCH, NOISE_SD, DRAWS, EPOCH_STEPS = 64, 16, 0.5, 200, 500
# Two correlated inputs. The first probe is among the rows, and the second is far across them.
X = np.random.default_rng(0).normal(size=(ROWS, 2)) @ np.array([[1.0, 0.8], [0.0, 0.6]])
INPUTS = np.vstack([X, [0.5, 0.5], [3.0, -3.0]]).astype(np.float32)
QUANTITIES = {
    "mean inside": lambda f, y: f[-2],
    "mean outside": lambda f, y: f[-1],
    "log-likelihood": lambda f, y: -0.5 * np.sum((y - f[:ROWS]) ** 2) / NOISE_SD**2,
}
ADAM = optax.adam(0.02)


@dataclass(frozen=True)
class Model:
    """`widths` runs from the inputs to the output; a sampler reads every row `passes` times."""

    widths: tuple[int, ...]
    simulations: int
    passes: int

    @property
    def size(self) -> int:
        return sum((a + 1) * b for a, b in pairwise(self.widths))

    def mean(self, weights, inputs, xp=np):
        """The model written without tercet or Flax, for the simulator and for NUTS."""
        for index, width in enumerate(self.widths[1:]):
            inputs = xp.tanh(inputs) if index else inputs
            layer, weights = xp.split(weights, [(inputs.shape[1] + 1) * width])
            inputs = inputs @ layer[width:].reshape(-1, width) + layer[None, :width]
        return inputs[:, 0]


MODELS = {"linear": Model((2, 1), 200, 4000), "network": Model((2, 8, 1), 100, 6000)}


class Perceptron(nnx.Module):
    """The dropout layer does nothing except under `MCDropout`."""

    def __init__(self, widths):
        rngs = nnx.Rngs(0)
        self.layers = nnx.List(nnx.Linear(a, b, rngs=rngs) for a, b in pairwise(widths))
        self.dropout = nnx.Dropout(0.1, broadcast_dims=(0,), rngs=rngs)

    def __call__(self, inputs):
        for layer in self.layers[:-1]:
            inputs = jnp.tanh(layer(inputs))
        return self.layers[-1](self.dropout(inputs))


class KnownNoise(nnx.Module):
    def __call__(self, inputs):
        return tercet.Gamma(0.5, jnp.full((len(inputs), 1), 0.5 / NOISE_SD**2))


def methods(passes):
    """Each method and its steps. Settings are the defaults, but Laplace keeps the true prior."""
    steps = passes * ROWS // BATCH
    thinning = steps // 2 // DRAWS
    return {
        "NUTS": None,
        "MCLMC": (tercet.MCLMC(EPOCH_STEPS), passes),
        "SGHMC": (tercet.SGHMC(), steps),
        "PreconditionedSGLD": (tercet.PreconditionedSGLD(0.02, steps // 2, thinning), steps),
        "Laplace": (tercet.Laplace(tune_prior=False), 1),
        "BayesByBackprop": (tercet.BayesByBackprop(), passes),
        "MCDropout": (tercet.MCDropout(), passes // 2),
    }


def simulate(model, key):
    generator = numpy_generator(key)
    f = model.mean(generator.normal(size=model.size), INPUTS)
    return f, generator.normal(f[:ROWS], NOISE_SD)


def train(stage, state):
    stage.prepare(state)
    stage.train(state)


def loader(y, **settings):
    return tercet.ArrayLoader(X, np.reshape(y, (ROWS, 1)), BATCH, **settings)


@cache
def warm_state(model, y):
    state, mean, noise = tercet.TrainingState(), Perceptron(model.widths), KnownNoise()
    mean.dropout.rate, options = 0.0, tercet.SupervisedStageOptions(1)
    rows = loader(y, batches_per_epoch=EPOCH_STEPS)
    train(tercet.MeanStage(mean, tercet.create_optimizer(mean, ADAM), rows, options), state)
    optimizer = tercet.create_optimizer(noise, ADAM)
    train(tercet.GammaVarianceStage(noise, optimizer, loader(y), options, ("train",)), state)
    return state


def fit(model, method, steps, key, y):
    state, seed = warm_state(model, tuple(y)).branch(), int(numpy_generator(key).integers(2**31))
    state.rng_state = seed
    if isinstance(method, tercet.MCLMC | tercet.Laplace):
        rows = loader(y)
    else:
        rows = loader(y, batches_per_epoch=EPOCH_STEPS, seed=seed)
    stand_in = Perceptron(model.widths) if isinstance(method, tercet.MCDropout) else None
    options = tercet.PosteriorStageOptions(max(1, steps // EPOCH_STEPS), num_draws=DRAWS)
    stage = tercet.PosteriorStage(method, rows, ROWS, options, model=stand_in)
    train(stage, state)
    return np.asarray(stage.predict(INPUTS).draws, float)[..., 0]


@partial(jax.jit, static_argnums=0)
def nuts(model, key, y):
    def log_density(weights):
        errors = (y - model.mean(weights, INPUTS[:ROWS], jnp)) / NOISE_SD
        return -0.5 * (weights @ weights + errors @ errors)

    start_key, warm_key, *keys = jax.random.split(key, DRAWS + 2)
    start = 0.1 * jax.random.normal(start_key, (model.size,))
    adaptation = blackjax.window_adaptation(blackjax.nuts, log_density)
    (state, settings), _ = adaptation.run(warm_key, start, num_steps=200)

    def advance(state, key):
        state, _ = blackjax.nuts(log_density, **settings).step(key, state)
        return state, model.mean(state.position, INPUTS, jnp)

    return jax.lax.scan(advance, state, jnp.stack(keys))[1]


def check_method(model: Model, name: str) -> SBC:
    method = methods(model.passes)[name]

    def reference(key, y):
        return np.asarray(nuts(model, key, y), float)

    fitter = reference if method is None else partial(fit, model, *method)
    return sbc(
        partial(simulate, model), fitter, QUANTITIES, n_simulations=model.simulations, seed=0
    )


def check_estimator(jobs: int) -> SBC:
    return sbc_regressor(tercet.StagedRegressor(), X, n_simulations=200, seed=0, n_jobs=jobs)


def measure(check) -> Record:
    with stopwatch() as times:
        result = check()
    covered = (abs(result.probabilities - 0.5) <= 0.45).mean()
    return {
        "passed": result.passed,
        "verdicts": {name: test.verdict for name, test in result.tests.items()},
        "coverage": covered.to_dict(),
        "simulations": len(result.ranks) + result.n_failed,
        "failed": result.n_failed,
        "draws": result.n_draws,
        **times,
    }


def table(records: list[Record]) -> str:
    def row(record: Record) -> list[object]:
        cells = [
            f"{record['coverage'][name]:.0%}" + f", **{verdict}**" * (verdict != "calibrated")
            for name, verdict in record["verdicts"].items()
        ]
        outcome = "passes" if record["passed"] else "fails"
        costs = [record["draws"], record["failed"], f"{record['cpu_seconds']:.0f}"]
        return [record["method"], outcome, *cells, *costs]

    header = ["method", "SBC", *records[0]["verdicts"], "draws kept", "failed fits", "CPU s"]
    return markdown(header, map(row, records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(methods(MODELS["linear"].passes))
    parser.add_argument("--models", nargs="*", choices=[*MODELS, "estimator"], default=[*MODELS])
    parser.add_argument("--methods", nargs="*", choices=names, default=names)
    parser.add_argument("--jobs", type=int, default=-1, help="threads, for the estimator")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / "sbc.jsonl"
    for model in args.models:
        if model == "estimator":
            checks = {"StagedRegressor()": partial(check_estimator, args.jobs)}
        else:
            checks = {name: partial(check_method, MODELS[model], name) for name in args.methods}
        done = {each["method"]: each for each in read_records(path) if each["model"] == model}
        for name, check in checks.items():
            if name not in done:
                done[name] = {"model": model, "method": name} | measure(check)
                append_record(path, done[name])
        print(f"\n{model}\n\n{table([done[name] for name in checks])}")


if __name__ == "__main__":
    main()
