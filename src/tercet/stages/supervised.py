"""What the mean and variance stages share: both train one of the caller's models in place."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError, TrainingError
from tercet.likelihoods import Likelihood
from tercet.networks.functional import (
    ModelPair,
    Network,
    assign,
    named_leaves,
    outputs_of,
    paths_of,
    shape_differences,
    weights_of,
)
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive
from tercet.predictive.numerics import Array
from tercet.stages import identity
from tercet.stages.base import Plan, Stage
from tercet.stages.custom_loss import average_loss
from tercet.stages.objectives import Objective, Weights
from tercet.stages.options import Optimizer, SupervisedStageOptions
from tercet.storage.stores import Checkpoint
from tercet.training.batch import Loader
from tercet.training.driver import Scores
from tercet.training.feed import SCORING_BLOCK_BYTES, Feed, gather
from tercet.training.metrics import MetricSuite, NegativeLogLikelihood, RootMeanSquaredError
from tercet.training.state import ParameterRole, TrainingState


class SupervisedStage(Stage):
    """Trains `model` by gradient descent, and writes the result into it only on success."""

    component: ClassVar[str]
    role: ClassVar[ParameterRole]
    options: SupervisedStageOptions

    def __init__(
        self,
        model: nnx.Module,
        optimizer: Optimizer,
        train_loader: Loader,
        options: SupervisedStageOptions,
        *,
        likelihood: Likelihood | None = None,
    ) -> None:
        if getattr(optimizer, "model", model) is not model or not hasattr(optimizer, "tx"):
            raise TercetError(
                f"the {self.name} stage needs create_optimizer(model, ...) of its own model"
            )
        if options.validation is not None and options.validation.model is not model:
            raise TercetError(f"the {self.name} stage's validation holds another model")
        self.model, self.optimizer = model, optimizer
        self.train_loader, self.options, self.likelihood = train_loader, options, likelihood

    @abstractmethod
    def _pair(self, state: TrainingState, model: nnx.Module) -> ModelPair: ...

    @abstractmethod
    def _objective(self, network: Network, feed: Feed) -> Objective: ...

    def _validation_loader(self) -> Loader | None:
        validation = self.options.validation
        return self.options.validation_loader if validation is None else validation.loader

    def _default_metrics(self) -> MetricSuite:
        return MetricSuite((NegativeLogLikelihood(), RootMeanSquaredError()))

    def _register(self, state: TrainingState) -> None:
        state.model_components[self.component] = self.model
        state.parameter_roles[self.component] = self.role

    def _plan(self, state: TrainingState, feed: Feed) -> Plan:
        pair, optimizer = self._pair(state, self.model), self.optimizer.tx
        # A layer shared with the mean model has its path under that model, and so is left alone.
        selected = {(self.component, *path) for path in paths_of(self.model, self.optimizer.wrt)}
        network = Network.of(pair, selected.__contains__)
        # A model with no parameters at all, such as one of known noise, is taken as it is.
        if paths_of(self.model, nnx.Param) and not jax.tree.leaves(network.parameters):
            raise TercetError(f"the {self.name} model has no parameters of its own to train")
        task, sample = self._objective(network, feed), feed.survey.sample
        noise = np.maximum(sample.targets.var(axis=0), 1e-12)
        parameters, buffers = task.network.parameters, task.network.buffers
        scoring, validation = self._scoring(state), self.options.validation
        own_loss = Static(validation.loss) if validation and validation.loss else None

        def score(weights: Weights, epoch: int) -> Scores:
            scores = {
                split: self._score(task, weights, rows, epoch, suite)
                for split, (rows, suite) in scoring.items()
            }
            if validation and own_loss:
                now = task.network.with_arrays(weights.parameters, weights.buffers)
                batches = validation.loader(split="validation", epoch=epoch)
                scores["validation"]["loss"] = average_loss(own_loss, now, self.component, batches)
            return scores

        def describe() -> dict[str, Any]:
            outputs = _probed(task.network.build(), sample.inputs)
            return {
                "the starting weights' fingerprint": identity.digest(parameters),
                "the size of the starting outputs": float(np.mean(np.abs(outputs))),
                "the model's functions": identity.functions_in(self.model),
                "the optimizer's fingerprint": identity.optimizer_digest(optimizer, parameters),
            }

        def snapshot(weights: Weights) -> Checkpoint:
            trained = task.network.with_arrays(weights.parameters, weights.buffers).build()
            model, probe = getattr(trained, self.component), identity.probe_inputs(sample.inputs)
            arrays = named_leaves(weights_of(model), "weights/")
            arrays |= {"probe/inputs": probe, "probe/outputs": _probed(trained, probe)}
            return Checkpoint({"functions": identity.functions_in(model)}, arrays)

        def finish(weights: Weights) -> None:
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights.parameters)):
                raise TrainingError(f"{self.name} stage: its weights became infinite. {advice}")
            assign(pair, weights.parameters, weights.buffers)
            self.model.eval()

        initial = Weights(parameters, buffers, optimizer.init(parameters), noise)
        advice = "Lower the optimizer's learning rate, or standardise the inputs and the targets"
        return Plan(
            task, initial, score, describe, snapshot, finish, advice, "validation" in scoring
        )

    def _scoring(self, state: TrainingState) -> dict[str, tuple[Feed, MetricSuite]]:
        options, loaders = self.options, {}
        if options.metrics is not None:
            loaders["train"] = self.train_loader, options.metrics
        if (loader := self._validation_loader()) is not None:
            own = options.validation.metrics if options.validation else None
            loaders["validation"] = loader, own or options.metrics or self._default_metrics()
        settings: Any = {"block_bytes": SCORING_BLOCK_BYTES, "observe": self._observer(state)}
        return {
            split: (Feed(loader, split, self.name, **settings), suite)
            for split, (loader, suite) in loaders.items()
        }

    def _score(
        self, task: Objective, weights: Weights, feed: Feed, epoch: int, suite: MetricSuite
    ) -> dict[str, float]:
        rows, (each, prediction) = gather(feed, epoch, lambda batch: task.score(weights, batch))
        loss = float(np.average(each, weights=rows.sample_weight))
        if not isinstance(prediction, Predictive):
            prediction = Gaussian(prediction, max(loss, 1e-30) ** 0.5)
        scores = suite.evaluate(prediction, rows.targets, rows.sample_weight, rows.censored)
        return scores if feed.split == "train" else {"loss": loss} | scores

    def _load(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        current = weights_of(self.model)
        ours = named_leaves(current)
        theirs = {
            name.removeprefix("weights/"): array
            for name, array in checkpoint.arrays.items()
            if name.startswith("weights/")
        }
        if reason := shape_differences(ours, theirs, "in the checkpoint"):
            raise identity.misfit(self.name, f"shapes differ: {reason}")
        saved = jax.tree.unflatten(jax.tree.structure(current), [theirs[name] for name in ours])
        trial = nnx.clone(self._pair(state, self.model))
        assign(getattr(trial, self.component), saved)
        identity.require_same_function(
            self.name, lambda probe: _probed(trial, probe), self.model, checkpoint
        )
        self._register(state)
        assign(self.model, saved)
        self.model.eval()


def _probed(pair: ModelPair, inputs: Array) -> Array:
    mean, variance = outputs_of(Network.of(pair), inputs)
    return mean if variance is None else variance
