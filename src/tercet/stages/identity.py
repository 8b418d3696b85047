"""Tell whether a checkpoint belongs to these models, this method and this run."""

import hashlib
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.networks.functional import Tree, named_leaves
from tercet.predictive.numerics import Array


class MisfitError(TercetError):
    """A checkpoint that belongs to other models, another method or another run."""

    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(stage, reason)
        self.stage, self.reason = stage, reason

    def __str__(self) -> str:
        return f"the checkpoint does not fit this {self.stage} stage: {self.reason}"


def digest(tree: Tree) -> str:
    """A short fingerprint of a tree's arrays."""
    summary = hashlib.sha256()
    for _, array in sorted(named_leaves(tree).items()):
        summary.update(array.tobytes())
    return summary.hexdigest()[:16]


def optimizer_digest(optimizer: Any, parameters: Tree) -> str:
    """A fingerprint of what an Optax transformation computes, since it has no settings to read."""
    program = jax.make_jaxpr(lambda at: optimizer.update(at, optimizer.init(at), at))(parameters)
    text = without_addresses(program).encode()
    return digest([np.frombuffer(text, np.uint8), program.consts])


def without_addresses(value: Any) -> str:
    """A `repr` that is the same in every process."""
    return re.sub(r" at 0x\w+", "", repr(value))


def functions_in(module: nnx.Module) -> dict[str, str]:
    """The names of the functions, such as activations, that a module holds as attributes."""
    return {
        "/".join(map(str, path)): node.__name__
        for path, node in nnx.iter_graph(module)
        if callable(node) and hasattr(node, "__name__")
    }


def probe_inputs(like: Array) -> np.ndarray:
    """Made-up rows. A model's outputs on them reveal its operations but no data of the user's."""
    shape = (8, *like.shape[1:])
    if not jnp.issubdtype(like.dtype, jnp.floating):
        return np.zeros(shape, like.dtype)
    return np.random.default_rng(0).normal(size=shape).astype(like.dtype)


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """Name the shared entries whose values differ; empty if none does."""

    def same(a: Any, b: Any) -> bool:
        both_numbers = isinstance(a, float) and isinstance(b, float)
        return bool(np.isclose(a, b, rtol=1e-4, atol=0)) if both_numbers else a == b

    return "; ".join(
        f"{name} is {value} here but {theirs[name]} in the checkpoint"
        for name, value in ours.items()
        if name in theirs and not same(value, theirs[name])
    )


def require_same_function(stage: str, found: Array, module: nnx.Module, checkpoint: Any) -> None:
    """Refuse a model that takes the checkpoint's weights but computes something else with them.

    `found` is what it gives at the checkpoint's probe inputs.
    """
    expected, found = (
        np.asarray(checkpoint.arrays["probe/outputs"], float),
        np.asarray(found, float),
    )
    # Loose enough for a GPU's reduced-precision products.
    slack = 5e-3 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    spread = 5e-2 * np.nan_to_num(np.ptp(expected)) + 1e-3 * slack
    tolerance = min(slack, spread)
    if found.shape != expected.shape or not np.allclose(found, expected, 0, tolerance, True):
        named = differences(functions_in(module), checkpoint.metadata["functions"])
        raise MisfitError(
            stage,
            "with the same weights this model gives other outputs, so an activation or another "
            "operation differs" + (f": {named}" if named else ""),
        )
