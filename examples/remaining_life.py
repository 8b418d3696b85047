"""The remaining useful life of turbofan engines, by a convolutional network and all three stages.

DIR holds subset FD001 of NASA's C-MAPSS simulations (Saxena and Goebel, 2008): train_FD001.txt,
test_FD001.txt and RUL_FD001.txt. Labels are capped at 125 cycles, as is usual, because a healthy
engine's sensors say nothing about how long it will stay healthy.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from matplotlib.figure import Figure

import tercet
from tercet.report.plots import MISS, plot_band, plot_predictions

CAP, LEVEL, BATCH_SIZE = 125, 0.95, 128
STEPS, CYCLES_PER_STEP = 24, 4
# Columns 0 and 1 are the engine and its age. The settings and seven sensors never really vary.
CHANNELS = [1, 6, 7, 8, 11, 12, 13, 15, 16, 17, 18, 19, 21, 24, 25]


class Convolution(nnx.Module):
    """A strided 1-D convolution, written as one matrix product because a CPU is good at those."""

    def __init__(self, channels, filters, size, stride, rngs):
        self.size, self.stride = size, stride
        self.linear = nnx.Linear(size * channels, filters, rngs=rngs)

    def __call__(self, x):
        # Each output sees size / stride neighbouring blocks of `stride` steps.
        blocks = x.reshape(len(x), x.shape[1] // self.stride, -1)
        span = self.size // self.stride
        shifts = [blocks[:, k : blocks.shape[1] - span + k + 1] for k in range(span)]
        return self.linear(jnp.concatenate(shifts, axis=-1))


class MeanNetwork(nnx.Module):
    def __init__(self, rngs):
        self.first = Convolution(len(CHANNELS), 8, size=4, stride=2, rngs=rngs)
        self.second = Convolution(8, 8, size=3, stride=1, rngs=rngs)
        self.hidden = nnx.Linear(9 * 8, 16, rngs=rngs)
        self.output = nnx.Linear(16, 1, rngs=rngs)

    def __call__(self, windows):
        x = nnx.tanh(self.second(nnx.tanh(self.first(windows))))
        return self.output(nnx.tanh(self.hidden(x.reshape(len(x), -1))))


class VarianceNetwork(nnx.Module):
    """Reads only the predicted life: a few engines' residuals cannot support more."""

    def __init__(self, mean_network, rngs):
        self.mean_network = mean_network
        self.hidden = nnx.Linear(1, 8, rngs=rngs)
        self.head = tercet.GammaHead(8, 1, rngs=rngs)

    def __call__(self, windows):
        return self.head(nnx.tanh(self.hidden(4 * self.mean_network(windows) - 2)))


def read_engines(path):
    """One (cycles, channels) array per engine."""
    table = np.loadtxt(path, np.float32)
    return [table[table[:, 0] == engine][:, CHANNELS] for engine in np.unique(table[:, 0])]


def standardised(engines, like):
    rows = np.concatenate(like)
    centre, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
    return [((engine - centre) / spread).astype(np.float32) for engine in engines]


def windows(engine):
    """At each cycle, the latest STEPS averages of a few cycles. Zeros stand before the first."""
    length = STEPS * CYCLES_PER_STEP
    padded = np.pad(engine, ((length - 1, 0), (0, 0)))
    cycles = np.arange(len(engine))[:, None] + np.arange(length)
    return padded[cycles.reshape(-1, STEPS, CYCLES_PER_STEP)].mean(axis=2)


def lives(engine, left=0):
    """The capped remaining life at each cycle, given the cycles `left` after the last."""
    return np.minimum(np.arange(len(engine))[::-1] + left, CAP)


def hold_out(engines, every):
    return [engine for index, engine in enumerate(engines) if index % every], engines[::every]


def loader_of(engines, seed):
    inputs = np.concatenate([windows(engine) for engine in engines])
    targets = np.concatenate([lives(engine) for engine in engines])[:, None] / CAP
    return tercet.ArrayLoader(inputs, targets, BATCH_SIZE, seed=seed)


def train(engines, epochs, seed):
    """Run the three stages, and return a function from windows to a predictive in cycles."""
    rngs, state = nnx.Rngs(seed), tercet.TrainingState(rng_state=seed)
    mean = MeanNetwork(rngs)
    variance = VarianceNetwork(mean, rngs)

    def supervised(stage, network, engines, rate):
        loader = loader_of(engines, seed)
        steps = epochs * -(-loader.dataset_size // BATCH_SIZE)
        schedule = optax.cosine_decay_schedule(rate, steps)
        optimizer = tercet.create_optimizer(network, optax.adamw(schedule, weight_decay=0.3))
        return stage(network, optimizer, loader, tercet.SupervisedStageOptions(epochs))

    # The mean's residuals on its own engines are too small, so the noise is learnt on others.
    seen, unseen = hold_out(engines, every=4)
    everything = loader_of(engines, seed)
    posterior = tercet.PosteriorStage(
        tercet.SGHMC(),
        everything,
        everything.dataset_size,
        tercet.PosteriorStageOptions(2 * epochs),
        prior=tercet.IsotropicGaussianPrior(precision=25.0),
        # Neighbouring windows overlap, so each is far less than one independent observation.
        temperature=0.1,
    )
    for stage in (
        supervised(tercet.MeanStage, mean, seen, rate=3e-3),
        supervised(tercet.GammaVarianceStage, variance, unseen, rate=1e-2),
        posterior,
    ):
        stage.prepare(state)
        stage.train(state)

    def predict(inputs):
        dist = posterior.predict(inputs).to_numpy()[:, 0]
        return tercet.PosteriorPredictive(CAP * dist.draws, CAP**2 * dist.aleatoric_variance)

    return predict


def scores(dist, truth):
    lower, upper = dist.interval(LEVEL).T
    parts = dist.moment_matched()
    return {
        "RMSE": np.sqrt(np.mean((dist.mean() - truth) ** 2)),
        f"{LEVEL:.0%} coverage": np.mean((lower <= truth) & (truth <= upper)),
        "mean width": np.mean(upper - lower),
        "NLL": -dist.log_prob(truth).mean(),
        "CRPS": dist.crps(truth).mean(),
        "aleatoric sd": np.sqrt(parts.aleatoric_variance.mean()),
        "epistemic sd": np.sqrt(parts.epistemic_variance.mean()),
    }


def draw(dist, truth, history, history_truth):
    figure = Figure(figsize=(11, 4), layout="constrained")
    fleet, single = figure.subplots(1, 2, sharey=True)
    plot_predictions(dist, truth, LEVEL, fleet).set(title="Every prediction, in cycles")
    cycles = 1 + np.arange(len(history_truth))
    plot_band(cycles, history, LEVEL, single)
    single.plot(cycles, history_truth, color=MISS, label="true remaining life")
    single.set(title="The engine with the longest record", xlabel="cycle")
    single.legend(edgecolor="none")
    return figure


def main(data, output, epochs, seed, validate):
    engines = read_engines(data / "train_FD001.txt")
    if validate:
        engines, tested = hold_out(engines, every=5)
        left, scored = np.zeros(len(tested)), slice(30, None)
    else:
        tested = read_engines(data / "test_FD001.txt")
        left, scored = np.loadtxt(data / "RUL_FD001.txt"), slice(-1, None)
    predict = train(standardised(engines, like=engines), epochs, seed)

    inputs = [windows(engine) for engine in standardised(tested, like=engines)]
    labels = [lives(engine, cycles) for engine, cycles in zip(tested, left, strict=True)]
    dist = predict(np.concatenate([each[scored] for each in inputs]))
    truth = np.concatenate([each[scored] for each in labels])
    result = scores(dist, truth)
    print(
        f"{len(truth)} predictions for {len(tested)} {'held-out' if validate else 'test'} engines"
    )
    for name, value in result.items():
        print(f"  {name:14}{value:6.2f}")

    longest = np.argmax([len(engine) for engine in tested])
    output.mkdir(parents=True, exist_ok=True)
    picture = output / "remaining_life.png"
    draw(dist, truth, predict(inputs[longest]), labels[longest]).savefig(picture, dpi=100)
    print(f"The picture is {picture}")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--epochs", type=int, default=30, help="the posterior takes twice as many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--validate",
        action="store_true",
        help="score a fifth of the training engines from cycle 31 on; choose settings by this",
    )
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    given = parser.parse_args()
    for name in ("train", "test", "RUL"):
        if not (given.data / f"{name}_FD001.txt").is_file():
            parser.error(f"{given.data} has no {name}_FD001.txt")
    main(given.data, given.output, given.epochs, given.seed, given.validate)
