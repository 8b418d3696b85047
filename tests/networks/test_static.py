import pickle
from dataclasses import dataclass

import numpy as np
import optax
import pytest
from flax import nnx

import tercet
from tercet.networks.static import Static

OPTIMIZERS = [
    lambda: optax.adam(1e-3),
    lambda: optax.adam(2e-3),
    lambda: optax.adam(1e-3, b1=0.5),
    lambda: optax.adamw(1e-3, weight_decay=0.1),
    lambda: optax.adamw(1e-3, weight_decay=0.1, mask={"bias": False}),
    lambda: optax.adam(optax.cosine_decay_schedule(1e-3, 100)),
    lambda: optax.adam(optax.cosine_decay_schedule(1e-3, 200)),
    lambda: optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(1e-3)),
    lambda: optax.chain(optax.clip_by_global_norm(2.0), optax.sgd(1e-3)),
]


@pytest.mark.parametrize("wrap", [lambda tx: tx.update, tercet.BayesByBackprop])
def test_optimisers_are_equal_exactly_when_built_alike(wrap):
    first, second = ([Static(wrap(make())) for make in OPTIMIZERS] for _ in range(2))
    assert first == second
    assert len({*first, *second}) == len(OPTIMIZERS)


def test_what_might_have_changed_is_not_equal():
    @dataclass
    class Mutable:
        precision: float

    @dataclass(frozen=True)
    class WithArray:
        centre: np.ndarray

    for prior in (Mutable(1.0), WithArray(np.zeros(2))):
        assert Static(prior) != Static(prior)
    first, second = (Static(optax.adam(lambda step: 1e-3).update) for _ in range(2))
    assert first != second


def test_a_pickled_copy_equals_the_original():
    static = Static(tercet.IsotropicGaussianPrior(2.0))
    assert pickle.loads(pickle.dumps(static)) == static


def test_a_graph_may_hold_lists_and_dictionaries_and_their_changes_count():
    model = nnx.Dropout(0.1)
    model.settings = {"widths": [4, 4]}
    before = Static(nnx.graphdef(model))
    assert Static(nnx.graphdef(model)) == before
    model.settings["widths"].append(8)
    assert Static(nnx.graphdef(model)) != before
