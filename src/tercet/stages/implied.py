"""The likelihood that a mean model implies by returning a distribution of its own."""

from dataclasses import dataclass, fields
from typing import Any

import jax
from flax import nnx

from tercet.errors import TercetError
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.functional import ModelPair, Network
from tercet.networks.inputs import Inputs
from tercet.predictive import Gaussian, Predictive
from tercet.predictive.numerics import Array


@dataclass(frozen=True)
class LocationScale(Likelihood):
    """A subclass of `Gaussian` with formulas of its own, at the networks' mean and variance."""

    family: type[Gaussian]

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Predictive:
        return self.family(mean, variance**0.5)


def abstract_output(model: nnx.Module, inputs: Inputs) -> Any:
    """What the model returns, with shapes in place of its arrays."""
    network = Network.of(ModelPair(model))
    return jax.eval_shape(lambda rows: network.build().mean_model(rows), inputs)


def implied_likelihood(model: nnx.Module, inputs: Inputs) -> Likelihood:
    kind = type(abstract_output(model, inputs))
    if kind is Gaussian or not issubclass(kind, Predictive):
        return Normal()
    if issubclass(kind, Gaussian) and fields(kind) == fields(Gaussian):
        return LocationScale(kind)
    raise TercetError(
        f"the mean model returns a {kind.__name__}, but the posterior stage would take the noise "
        "to be Gaussian. Pass it a likelihood= whose distribution is that, or else Normal()"
    )
