"""One program for the stage API. Only the package that its names come from varies."""

import importlib
import time
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

ROWS, BATCH_SIZE, EPOCHS, WIDTH = 2048, 64, 300, 32
MODULES = {"tercet": ["tercet"], "stagereg": ["stagereg.core", "stagereg.jax"]}
NAMES = ["Batch", "TrainingState", "create_optimizer", "SupervisedStageOptions", "MeanStage"]
NAMES += ["GammaHead", "GammaVarianceStage", "PosteriorStage", "PosteriorStageOptions"]
NAMES += ["BayesByBackprop", "PreconditionedSGLD"]


class Network(nnx.Module):
    def __init__(self, head: Any, rngs: nnx.Rngs) -> None:
        self.first = nnx.Linear(1, WIDTH, rngs=rngs)
        self.second = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.head = head(WIDTH, 1, rngs=rngs)

    def __call__(self, x: jax.Array) -> Any:
        return self.head(jnp.tanh(self.second(jnp.tanh(self.first(x)))))


class EpochClock:
    """An event sink that notes when each epoch of each stage ends."""

    def __init__(self) -> None:
        self.ends: dict[str, list[float]] = {}

    def on_event(self, event: Any) -> None:
        if event.name == "epoch_end":
            self.ends.setdefault(event.stage, []).append(time.perf_counter())

    def microseconds_per_step(self) -> dict[str, float]:
        """All the time after each stage's second epoch, loader and bookkeeping included."""
        steps = (EPOCHS - 2) * (ROWS // BATCH_SIZE)
        return {stage: 1e6 * (ends[-1] - ends[1]) / steps for stage, ends in self.ends.items()}


def xsin(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """x sin x with growing noise, on roughly unit scales."""
    x = rng.uniform(0, 10, (ROWS, 1))
    y = rng.normal(x * np.sin(x), 0.3 * np.sqrt(x**2 + 1))
    return ((x - 5) / 3).astype(np.float32), (y / 4).astype(np.float32)


def mixture_nll(draws: np.ndarray, variance: np.ndarray, y: np.ndarray) -> float:
    """Scored here, so that both packages meet the same formula."""
    density = np.exp(-((y - draws) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    return float(-np.log(density.mean(axis=0)).mean())


def run(package: str, method: str, seed: int) -> dict[str, Any]:
    """Time everything from building the networks to predicting the held-out rows."""
    modules = map(importlib.import_module, MODULES[package])
    api = SimpleNamespace(**{n: getattr(m, n) for m in modules for n in NAMES if hasattr(m, n)})
    rng = np.random.default_rng(seed)
    (x, y), (x_test, y_test) = xsin(rng), xsin(rng)
    pieces = zip(*(np.split(array, ROWS // BATCH_SIZE) for array in (x, y)), strict=True)
    batches = [api.Batch(jnp.asarray(inputs), jnp.asarray(targets)) for inputs, targets in pieces]

    def loader(*, split: str, epoch: int) -> list[Any]:
        return batches

    start, cpu_start, clock = time.perf_counter(), time.process_time(), EpochClock()
    rngs = nnx.Rngs(seed)
    mean, variance = Network(nnx.Linear, rngs), Network(api.GammaHead, rngs)
    inference = {
        "bbb": api.BayesByBackprop(optimizer=optax.adam(1e-3)),
        "psgld": api.PreconditionedSGLD(step_size=1e-4, burn_in=3200, thinning=200),
    }[method]
    options = api.SupervisedStageOptions(epochs=EPOCHS, event_sinks=[clock])
    stages = [
        api.MeanStage(mean, api.create_optimizer(mean, optax.adam(3e-3)), loader, options),
        api.GammaVarianceStage(
            variance,
            api.create_optimizer(variance, optax.adam(1e-3)),
            loader,
            options,
            splits=("train",),
        ),
        api.PosteriorStage(
            inference, loader, ROWS, api.PosteriorStageOptions(epochs=EPOCHS, event_sinks=[clock])
        ),
    ]
    state = api.TrainingState(rng_state=jax.random.key(seed))
    for stage in stages:
        stage.prepare(state)
        stage.train(state)
    predictive = stages[-1].predict(jnp.asarray(x_test), jax.random.key(1))
    draws, noise = np.asarray(predictive.draws), np.asarray(predictive.aleatoric_variance)
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "step_microseconds": clock.microseconds_per_step(),
        "nll": mixture_nll(draws.astype(float), noise, y_test),
    }
