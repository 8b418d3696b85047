import numpy as np
from flax import nnx
from numpy.testing import assert_allclose
from small_runs import Network, X, weights

from tercet.networks import functional
from tercet.networks.functional import ModelPair, outputs_of
from tercet.networks.noise_layer import NoiseLayer
from tercet.networks.rescaling import read_last_layer


def test_it_is_a_second_linear_layer_on_the_means_features():
    mean = Network()
    last = read_last_layer(functional.Network.of(ModelPair(mean)), X, 1)
    assert last.names == ["mean_model/out/bias", "mean_model/out/kernel"]
    noise, kernel = NoiseLayer(mean, last.names, (1,)), np.float32([[1], [-2], [0.5], [0]])
    nnx.update(noise, {"weights": {0: np.float32([0.3]), 1: kernel}})
    found = outputs_of(functional.Network.of(ModelPair(mean, noise)), X)

    own = weights(mean)
    features = np.tanh(X @ own["hidden/kernel"] + own["hidden/bias"])
    sd = np.logaddexp(0, features @ kernel + 0.3 + np.log(np.e - 1))  # which is 1 at zero
    assert_allclose(found, [features @ own["out/kernel"] + own["out/bias"], sd**2], atol=1e-4)
