"""What the mean and variance stages share: both train one of the caller's models in place."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError, TrainingError
from tercet.likelihoods import Likelihood
from tercet.networks.functional import ModelPair, Network, assign, paths_of
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive
from tercet.stages import identity, saving
from tercet.stages.base import Plan, Stage
from tercet.stages.custom_loss import average_loss
from tercet.stages.objectives import DescentState, Objective
from tercet.stages.options import Optimizer, SupervisedStageOptions
from tercet.stages.safeguards import StageRows
from tercet.storage.stores import Checkpoint
from tercet.training.batch import Loader
from tercet.training.driver import Scores
from tercet.training.feed import SCORING_BLOCK_BYTES, Feed, gather, per_output
from tercet.training.metrics import MetricSuite, NegativeLogLikelihood, RootMeanSquaredError
from tercet.training.state import ParameterRole, Safeguards, TrainingState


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
    def _objective(self, state: TrainingState, network: Network, rows: StageRows) -> Objective:
        """Its network holds the parameters from which the optimiser starts."""

    @abstractmethod
    def _judged(self, state: TrainingState, plan: Plan, task: Objective, rows: StageRows) -> Plan:
        """The plan, with what the held-out rows add to it."""

    def _validation_loader(self) -> Loader | None:
        validation = self.options.validation
        return self.options.validation_loader if validation is None else validation.loader

    def _default_metrics(self) -> MetricSuite:
        return MetricSuite((NegativeLogLikelihood(), RootMeanSquaredError()))

    def _register(self, state: TrainingState) -> None:
        state.model_components[self.component] = self.model
        state.parameter_roles[self.component] = self.role

    def _network(self, state: TrainingState) -> Network:
        # A layer shared with the mean model has its path under that model, and so is left alone.
        selected = {(self.component, *path) for path in paths_of(self.model, self.optimizer.wrt)}
        return Network.of(self._pair(state, self.model), selected.__contains__)

    def _plan(self, state: TrainingState, rows: StageRows) -> Plan:
        pair, optimizer = self._pair(state, self.model), self.optimizer.tx
        network, feed = self._network(state), rows.feed
        # A model with no parameters at all, such as one of known noise, is taken as it is.
        if paths_of(self.model, nnx.Param) and not jax.tree.leaves(network.parameters):
            raise TercetError(f"the {self.name} model has no parameters of its own to train")
        task, sample = self._objective(state, network, rows), feed.survey.sample
        axes = per_output(sample.targets, feed.survey.ragged_targets)
        noise = np.maximum(sample.targets.var(axis=axes), 1e-12)
        parameters, buffers = task.network.parameters, task.network.buffers
        scoring, validation = self._scoring(state), self.options.validation
        own_loss = Static(validation.loss) if validation and validation.loss else None

        def score(weights: DescentState, epoch: int) -> Scores:
            scores = {
                split: self._score(task, weights, scored, epoch, suite)
                for split, (scored, suite) in scoring.items()
            }
            if validation and own_loss:
                now = task.network_at(weights.parameters, weights.buffers)
                batches = validation.loader(split="validation", epoch=epoch)
                scores["validation"]["loss"] = average_loss(own_loss, now, self.component, batches)
            return scores

        def describe() -> dict[str, Any]:
            outputs = saving.latest_outputs(task.network.build(), sample.inputs)
            return {
                "the starting weights' fingerprint": identity.digest(parameters),
                "the size of the starting outputs": float(np.mean(np.abs(outputs))),
                "the model's functions": identity.functions_in(self.model),
                "the optimizer's fingerprint": identity.optimizer_digest(optimizer, parameters),
            }

        def snapshot(weights: DescentState) -> Checkpoint:
            trained = task.network_at(weights.parameters, weights.buffers).build()
            return saving.model_checkpoint(trained, self.component, sample.inputs)

        def finish(weights: DescentState) -> Safeguards:
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights.parameters)):
                raise TrainingError(f"{self.name} stage: its weights became infinite. {advice}")
            trained = task.network_at(weights.parameters, weights.buffers)
            assign(pair, trained.parameters, trained.buffers)
            self.model.eval()
            return rows.safeguards

        initial = DescentState(parameters, buffers, optimizer.init(parameters), noise)
        advice = "Lower the optimizer's learning rate, or standardise the inputs and the targets"
        validates = "validation" in scoring
        plan = Plan(task, initial, score, describe, snapshot, finish, advice, validates)
        return plan if rows.held_out is None else self._judged(state, plan, task, rows)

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
        self, task: Objective, weights: DescentState, feed: Feed, epoch: int, suite: MetricSuite
    ) -> dict[str, float]:
        rows, (each, prediction) = gather(feed, epoch, lambda batch: task.score(weights, batch))
        loss = float(np.average(each, weights=rows.sample_weight))
        if not isinstance(prediction, Predictive):
            prediction = Gaussian(prediction, max(loss, 1e-30) ** 0.5)
        scores = suite.evaluate(prediction, rows.targets, rows.sample_weight, rows.censored)
        return scores if feed.split == "train" else {"loss": loss} | scores

    def _load(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        pair = self._pair(state, self.model)
        saved = saving.saved_weights(self.name, pair, self.component, checkpoint)
        self._register(state)
        assign(self.model, saved)
        self.model.eval()
