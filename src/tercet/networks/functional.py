"""A Flax module as arrays and a graph, so that compiled code can treat it as a pure function."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.likelihoods import Outputs
from tercet.networks.compiling import compiled, in_chunks, is_tracing
from tercet.networks.static import Static
from tercet.predictive import Gamma, Predictive
from tercet.predictive.numerics import Array, Key

Tree = Any
Path = tuple[Any, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """A snapshot of a module in evaluation mode. Its arrays are nested dictionaries.

    Attributes:
        parameters: The parameters being trained or inferred.
        fixed: The other parameters.
        buffers: Every other variable, such as batch statistics.
        streams: The random streams, which `build` reseeds from its key.
        runs_in_numpy: Whether the module says that it computes in NumPy when it holds such arrays.
    """

    graph: Static[Any]
    parameters: Tree
    fixed: Tree
    buffers: Tree
    streams: Tree
    runs_in_numpy: bool = field(default=False, metadata={"static": True})

    @classmethod
    def of(cls, module: nnx.Module, trains: Callable[[Path], bool] = lambda _: True) -> "Network":
        """Split a copy of `module`; `trains` picks parameters by their path."""
        module = nnx.clone(module)
        module.eval()
        trained = nnx.All(nnx.Param, lambda path, _: trains(path))
        graph, *states = nnx.split(module, trained, nnx.Param, nnx.Not(nnx.RngState), ...)
        *arrays, streams = map(nnx.to_pure_dict, states)
        in_numpy = getattr(getattr(module, "mean_model", None), "runs_in_numpy", False)
        streams = jax.tree.map(_stream_shape, streams)
        return cls(Static(graph), *arrays, streams, in_numpy)  # type: ignore

    def build(self, parameters: Tree | None = None, key: Key | None = None) -> Any:
        """A new module with these parameters, whose random layers are decided by `key`."""
        leaves, layout = jax.tree.flatten(self.streams)
        seeded = [_seed(leaf, key, index) for index, leaf in enumerate(leaves)]
        parameters = self.parameters if parameters is None else parameters
        streams = jax.tree.unflatten(layout, seeded)
        return nnx.merge(self.graph.value, parameters, self.fixed, self.buffers, streams, copy=True)

    def with_arrays(self, parameters: Tree, buffers: Tree) -> "Network":
        return replace(self, parameters=parameters, buffers=buffers)

    def whole(self) -> "Network":
        """With no parameter fixed, so that all selections of a network share its compiled code."""
        return replace(self, parameters=_merged(self.parameters, self.fixed), fixed={})


def buffers_of(module: nnx.Module) -> Tree:
    return nnx.to_pure_dict(nnx.state(module, nnx.Not((nnx.Param, nnx.RngState))))


def parameters_of(module: nnx.Module, selection: Any = nnx.Param) -> Tree:
    return nnx.to_pure_dict(nnx.state(module, nnx.All(nnx.Param, selection)))


def weights_of(module: nnx.Module) -> Tree:
    """Everything that decides a module's outputs in evaluation mode."""
    return nnx.to_pure_dict(nnx.state(module, nnx.Not(nnx.RngState)))


def paths_of(module: nnx.Module, selection: Any) -> set[Path]:
    """The paths of the parameters that an NNX filter selects."""
    selected = nnx.state(module, nnx.All(nnx.Param, selection))
    return {path for path, _ in nnx.to_flat_state(selected)}


def assign(module: nnx.Module, *trees: Tree) -> None:
    """Write arrays into a module's variables, in place."""
    for tree in trees:
        nnx.update(module, jax.device_put(jax.device_get(tree)))


def to_numpy(leaf: Any) -> np.ndarray:
    """A copy on the host. A typed key becomes its raw words, which `jax.random` takes as well."""
    return np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def named_leaves(tree: Tree, prefix: str = "") -> dict[str, np.ndarray]:
    """A tree's arrays, copied, under names such as `layers/0/kernel`."""
    return {
        prefix + leaf_name(path): to_numpy(leaf) for path, leaf in jax.tree.leaves_with_path(tree)
    }


def leaf_name(path: Path) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def shape_differences(ours: dict[str, Any], theirs: dict[str, Any], where: str) -> str:
    """Say how two sets of named arrays differ in names or shapes; empty if they do not."""

    def shape(arrays: dict[str, Any], name: str) -> str:
        return str(arrays[name].shape) if name in arrays else "absent"

    found = [
        f"{name} is {shape(ours, name)} here but {shape(theirs, name)} {where}"
        for name in sorted(ours.keys() | theirs.keys())
        if shape(ours, name) != shape(theirs, name)
    ]
    return "; ".join(found[:4]) + (f"; and {len(found) - 4} more" if len(found) > 4 else "")


class ModelPair(nnx.Module):
    """The mean and variance models as one graph, in which a shared layer appears once.

    A likelihood with a shape adds a third model, which gives `(*targets.shape, shape_size)`.

    Attributes are visited in alphabetical order, so a shared layer belongs to `mean_model`.
    """

    def __init__(
        self,
        mean_model: nnx.Module,
        variance_model: nnx.Module | None = None,
        shape_model: nnx.Module | None = None,
    ) -> None:
        self.mean_model: Any = mean_model
        self.variance_model: Any = variance_model
        self.shape_model: Any = shape_model

    def mean(self, inputs: Array) -> Array:
        output = self.mean_model(inputs)
        return output.mean() if isinstance(output, Predictive) else output

    def mean_and_squared_residual(self, inputs: Array) -> tuple[Array, Gamma]:
        """A variance model that reads the mean's layers may give both at once, by `with_mean`."""
        if hasattr(self.variance_model, "with_mean"):
            return self.variance_model.with_mean(inputs)
        output = self.variance_model(inputs)
        if not isinstance(output, Gamma):
            raise TercetError(
                f"the variance model must return a tercet.Gamma, as GammaHead does; "
                f"got {type(output).__name__}"
            )
        return self.mean(inputs), output

    def outputs(self, inputs: Array) -> Outputs:
        """What each model gives; None for one that is absent.

        A mean model whose layers the others read may offer `with_heads(inputs, variance_model,
        shape_model)`. That gives all from one pass, and spares more backward passes.
        """
        others = [model for model in (self.variance_model, self.shape_model) if model is not None]
        if hasattr(self.mean_model, "with_heads") and all(
            getattr(model, "mean_model", None) is self.mean_model for model in others
        ):
            return self.mean_model.with_heads(inputs, self.variance_model, self.shape_model)
        if self.variance_model is None:
            mean, gamma = self.mean(inputs), None
        else:
            mean, gamma = self.mean_and_squared_residual(inputs)
        return Outputs(
            mean,
            None if gamma is None else gamma.mean(),
            None if self.shape_model is None else jnp.moveaxis(self.shape_model(inputs), -1, 0),
        )


def outputs_of(network: Network, inputs: Any) -> tuple[Array, Array]:
    """A `ModelPair`'s mean and aleatoric variance; None for that without a variance model."""
    if network.runs_in_numpy and not is_tracing():  # which spares a compilation
        return jax.device_get(network).build().outputs(jax.device_get(inputs))[:2]
    network = jax.device_put(network)
    return in_chunks(lambda rows: _outputs(network, rows), inputs)


@compiled
def _outputs(network: Network, inputs: Array) -> tuple[Array, Array | None]:
    return network.build().outputs(inputs)[:2]


def _merged(ours: Tree, theirs: Tree) -> Tree:
    both = {name: _merged(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()}
    return ours | theirs | both


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stream_shape(leaf: Array) -> np.ndarray:
    # Only the shape is kept, so that no typed key has to be stored; True marks a key.
    return np.zeros(leaf.shape, bool if _is_key(leaf) else leaf.dtype)


def _seed(leaf: Array, key: Key | None, index: int) -> Array:
    if leaf.dtype != bool:
        return leaf
    key = jax.random.fold_in(jax.random.key(0) if key is None else key, index)
    return jax.random.split(key, leaf.shape) if leaf.shape else key
