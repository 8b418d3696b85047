"""Another random start for a module whose constructor we cannot call."""

import jax
import numpy as np
from flax import nnx

from tercet.networks.functional import assign, parameters_of

# In a matrix at least this wide both ways, shuffling random weights hardly moves the largest
# singular value. Training or design raises it by more than this factor.
_TELLING_WIDTH, _STRUCTURED = 8, 1.3
_LOOKED_AT = 256  # rows and columns


def restart(module: nnx.Module, generator: np.random.Generator) -> None:
    """Shuffle the rows and the columns of each matrix of weights, in place.

    Weights that an initialiser drew stay just as likely under it, orthogonal ones too. Vectors,
    such as biases, keep their values, and so does a whole module with any trained layer.
    """
    parameters = jax.device_get(parameters_of(module))
    if any(map(_is_structured, jax.tree.leaves(parameters))):
        return

    def shuffled(leaf: np.ndarray) -> np.ndarray:
        for axis in range(leaf.ndim if leaf.ndim > 1 else 0):
            leaf = generator.permutation(leaf, axis)
        return leaf

    assign(module, jax.tree.map(shuffled, parameters))


def _is_structured(leaf: np.ndarray) -> bool:
    if np.ndim(leaf) < 2:
        return False
    matrix = np.asarray(leaf.reshape(-1, leaf.shape[-1])[:_LOOKED_AT, :_LOOKED_AT], float)
    if min(matrix.shape) < _TELLING_WIDTH:
        return False
    scrambled = np.random.default_rng(0).permutation(matrix.ravel()).reshape(matrix.shape)
    return bool(np.linalg.norm(matrix, 2) > _STRUCTURED * np.linalg.norm(scrambled, 2))
