"""All three stages in one call."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import optax
from flax import nnx

from tercet.ensemble.conformal import Conformal, interval_of, require_unseen
from tercet.ensemble.protocol import Dependence, Outline
from tercet.errors import TercetError, require_choice, require_count, require_positive
from tercet.inference.chains import Convergence
from tercet.inference.laplace import Laplace
from tercet.inference.posteriors import FinitePosterior
from tercet.inference.priors import DefaultPrior, Prior
from tercet.inference.problem import InferenceMethod
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.functional import ModelPair
from tercet.networks.inputs import Inputs, columns_of, finite_arrays, in_order, row_count
from tercet.predictive import Predictive
from tercet.rows import Rows
from tercet.stages.fitted import FittedNetworks
from tercet.stages.member_runs import DEFAULT_METHOD, STAGE_SETTINGS, MemberRun
from tercet.stages.members import WarmMembers, feed_of
from tercet.stages.network_file import read_network, write_network
from tercet.stages.sources import Source
from tercet.stages.training_record import TrainingRecord
from tercet.training.batch import Batch, Loader
from tercet.training.events import EventSink
from tercet.training.holdout import copy_labels

_TRAINED_CAVEAT = "The mean network came trained, and may have seen the rows that were held out."
_POSTERIOR_SETTINGS = (
    *STAGE_SETTINGS,
    *("noise", "shape_model", "rounds", "posterior_epochs", "num_draws"),
)


@dataclass(eq=False)
class StagedNetwork:
    """Your own Flax NNX modules, through the mean, variance and posterior stages.

    `fit` trains copies, so the modules that you pass never change. Predictions gain doubt away
    from the training rows, and outputs whose residuals are correlated share their noise.

    Args:
        mean: Maps inputs to an array shaped as the targets are.
        variance: Maps inputs to a `Gamma`, as a `GammaHead` does. By default it is a second
            last layer on the mean if a sampler averages the noise, and else a copy of the mean.
        method: How the posterior is inferred.
        trained: Whether `mean` is trained already, and skips its stage. If it can overfit, `fit`
            then needs `validation` rows that it has never seen.
        members: Runs of all three stages from independent starts, weighed on unseen rows. By
            default three if `mean` has a hidden layer or can overfit, and otherwise one.
        chains: Runs of the method for each member, whose draws are pooled.
        rounds: How often the variance and posterior stages take turns.
        noise: `"averaged"` infers the variance network too. That is the default for several
            members under `SGHMC`, unless you give a `prior` or an `inferred_subnetwork`.
        optimizer: For the mean and the variance. By default Adam, from 0.01 down a cosine. A mean
            that overfits is then trained again with weight decay, and the better one is kept.
        epochs: Of each mean. By default 900 steps, or 2,000 for a lone member, and more on many
            rows. The variance has a quarter.
        posterior_epochs: Of each run of the posterior stage. By default a member takes 2,000 steps
            in all, a lone one 4,000, and a full-batch method 1,000 in each run. Under the default
            method, members that have more to learn take 3,000 further steps.
        num_draws: Of each chain. By default 32, or 64 for a lone member.
        safeguard: False gives the plain posterior of one member: no rows are held out, nothing is
            rescaled, and no doubt is added.
        likelihood, shape_model, prior, inferred_subnetwork, temperature: As in `PosteriorStage`.
    """

    mean: nnx.Module = field(repr=False)
    variance: nnx.Module | None = field(default=None, repr=False)
    _: KW_ONLY
    method: InferenceMethod = DEFAULT_METHOD
    trained: bool = False
    members: int | None = None
    chains: int = 1
    rounds: int = 1
    likelihood: Likelihood = field(default_factory=Normal)
    shape_model: nnx.Module | None = field(default=None, repr=False)
    prior: Prior = field(default_factory=DefaultPrior)
    inferred_subnetwork: Any = field(default=nnx.Param, repr=False)
    temperature: float = 1.0
    noise: str | None = None
    optimizer: optax.GradientTransformation | None = field(default=None, repr=False)
    batch_size: int = 64
    epochs: int | None = None
    posterior_epochs: int | None = None
    num_draws: int | None = None
    seed: int = 0
    safeguard: bool = True
    event_sinks: Sequence[EventSink] = field(default=(), repr=False)
    _fitted: FittedNetworks | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("mean", "variance"):
            module = getattr(self, name)
            if not isinstance(module, nnx.Module) and (name == "mean" or module is not None):
                raise TercetError(f"{name} must be a Flax NNX module; got {type(module).__name__}")
        if isinstance(self.method, type) or not hasattr(self.method, "step"):
            raise TercetError(f"method must be one such as tercet.MCLMC(); got {self.method!r}")
        if not isinstance(self.likelihood, Likelihood):
            raise TercetError(f"likelihood must be one such as Normal(); got {self.likelihood!r}")
        for name in ("chains", "rounds", "batch_size"):
            require_count(name, getattr(self, name))
        for name in ("members", "num_draws", "epochs", "posterior_epochs"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.trained and (self.members or 1) > 1:
            raise TercetError("a trained mean has no other start for members; use chains instead")
        if self.chains > 1 and isinstance(self.method, Laplace):
            raise TercetError("every chain of Laplace would find the same posterior; use one")
        require_positive("temperature", self.temperature)
        if self.noise is not None:
            require_choice("noise", self.noise, ("fixed", "averaged"))

    def fit(
        self,
        inputs: Inputs | Loader,
        targets: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        *,
        groups: Any = None,
        validation: tuple[Inputs, Any] | Batch | None = None,
    ) -> Self:
        """Run the stages on arrays, which are those of a `Batch`, or on a loader alone.

        Args:
            sample_weight: With arrays, only the weights' ratios matter. A loader's weights multiply
                the log likelihood as they are.
            groups: A label for each row, such as its specimen. Whole groups are then held out.
            validation: `(inputs, targets)` of rows that judge the networks, which never learn from
                them. By default it is the loader's validation split. Without either, members leave
                out some rows at first, and learn from all of them in the end.
        """
        rows = inputs, targets, sample_weight, censored
        [fitted] = self.fit_variants([{}], *rows, groups=groups, validation=validation)
        self._fitted = fitted._fitted
        return self

    def fit_variants(
        self,
        variants: Iterable[Mapping[str, Any]],
        inputs: Inputs | Loader,
        targets: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        *,
        groups: Any = None,
        validation: tuple[Inputs, Any] | Batch | None = None,
    ) -> list[Self]:
        """A fitted copy for each change to the posterior's settings, such as `{"chains": 4}`.

        The mean and variance stages run once for all of them.
        """
        copies = []
        for changes in variants:
            for name in changes:
                require_choice("a variant's setting", name, _POSTERIOR_SETTINGS)
            copies.append(replace(self, **changes))
        given = Batch(inputs, targets, sample_weight, censored)
        source = Source.of(given, self.batch_size, validation, groups)
        warm = WarmMembers.of(self, source, copies)
        for copy in copies:
            fitted = warm.fitted(copy, columns_of(inputs))
            if isinstance(source.rows, Batch):
                record = TrainingRecord.of(source.rows, targets, fitted.predict)
                fitted = replace(fitted, record=record)
            copy._fitted = fitted
        return copies

    def fit_temperatures(
        self,
        inputs: Inputs,
        targets: Any,
        temperatures: Sequence[float],
        sample_weight: Any = None,
        censored: Any = None,
        groups: Any = None,
    ) -> list[Self]:
        """`fit_variants` for each of some temperatures."""
        variants = [{"temperature": each} for each in temperatures]
        return self.fit_variants(variants, inputs, targets, sample_weight, censored, groups=groups)

    @property
    def fitted(self) -> FittedNetworks:
        """The trained modules, the posterior's draws and the metrics' history."""
        if self._fitted is None:
            raise TercetError("this StagedNetwork is not fitted; call fit, or StagedNetwork.load")
        return self._fitted

    def predict(self, inputs: Inputs) -> Predictive:
        """The posterior predictive, in NumPy and in the targets' units."""
        return self.fitted.predict(inputs)

    predict_distribution = predict

    def predict_interval(self, inputs: Inputs, level: float = 0.9) -> np.ndarray:
        """Shaped `(*targets.shape, 2)`. After `conformalize`, its coverage is guaranteed."""
        return interval_of(self.predict(inputs), level, self.fitted.conformal)

    def extrapolating(self, inputs: Inputs) -> np.ndarray:
        """True for each row that is unlike those of training, and so has added doubt.

        No row is flagged under `safeguard=False`, or by a file of format 2, which add none.
        """
        if (novelty := self.fitted.novelty) is None:
            return np.zeros(row_count(self.fitted.read(inputs)), bool)
        return novelty.extrapolating(self.fitted.read(inputs))

    def conformalize(self, inputs: Inputs, targets: Any, *, groups: Any = None) -> Self:
        """Calibrate `predict_interval` on rows that took no part in the fit.

        It then covers each output of a row like these with at least the stated chance. With
        `groups`, a label for each row, that holds for a row of a new group.
        """
        require_unseen(self.training_share(inputs, targets))
        conformal = Conformal.of(self.predict(inputs), self._in_order(targets), groups)
        self._fitted = replace(self.fitted, conformal=conformal)
        return self

    def training_share(self, inputs: Inputs, targets: Any) -> float:
        """The share of these rows that it learnt from; 0 unless that is beyond chance."""
        inputs = finite_arrays(in_order(inputs, self.fitted.columns))
        if (count := row_count(inputs)) != len(targets := self._in_order(targets)):
            raise TercetError(f"the inputs have {count:,} rows, and the targets {len(targets):,}")
        return self.fitted.record.training_share(inputs, targets)

    def outline(self) -> Outline:
        """What checks, reports and `suggest` need to know of the fitted model."""
        fitted = self.fitted
        shape = fitted.draws.thinned(1).outputs(fitted.probe).mean.shape[2:]
        return fitted.record.outline(fitted.probe, fitted.columns, shape, fitted.conformal)

    def find_dependence(self, rows: Rows, groups: Any = None) -> Dependence:
        """Which rows cross-validation must keep together: the copies of a row."""
        copies = copy_labels(Batch(finite_arrays(rows.inputs), rows.y))
        has_copies = len(np.unique(copies)) < len(copies)
        return Dependence(
            rows=replace(rows, group_key=copies if has_copies else None),
            seed=self.seed,
            fewest_groups=2,
            caveats=[_TRAINED_CAVEAT] if self.trained else [],
        )

    def convergence(self, inputs: Inputs) -> Convergence:
        """R-hat and the effective sample size of the means at `inputs`, over every chain."""
        fitted = self.fitted
        inputs, count = fitted.read(inputs), len(fitted.members)
        means = np.concatenate([member.draws.moments(inputs)[0] for member in fitted.members])
        return Convergence.of(means, fitted.chains and fitted.chains * count)

    def posterior_of(self, inputs: Inputs, targets: Any, seed: int = 0) -> FinitePosterior:
        """The draws that other rows would give, under the prior and the noise of this fit."""
        model, fitted = replace(self, seed=seed, noise="fixed"), self.fitted
        source = Source.of(Batch(fitted.read(inputs), self._in_order(targets)), self.batch_size)
        run = MemberRun(model, source, feed_of(model, source))
        return run.infer_like(nnx.clone(fitted.mean), fitted.draws.family.with_fixed_noise())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of arrays and JSON. It holds no code and none of your rows."""
        write_network(Path(path), self.fitted)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        mean: nnx.Module,
        variance: nnx.Module | None = None,
        **settings: Any,
    ) -> Self:
        """Read a file, given modules that are built like those it was fitted with.

        Their weights do not matter. A `likelihood` or `shape_model` is code, so pass it again.
        """
        model = cls(mean, variance, **settings)
        modules = ModelPair(mean, variance, model.shape_model)
        model._fitted = read_network(Path(path), modules, model.likelihood)
        return model

    def _in_order(self, targets: Any) -> np.ndarray:
        """As an array, with a data frame's columns as they were in training."""
        names = self.fitted.record.target_names
        return np.asarray(in_order(targets, {"": names} if names else {}), float)
