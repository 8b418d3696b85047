"""What the ensemble asks of a member: draws at new rows, from named arrays."""

from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from tercet.likelihoods import Outputs
from tercet.rows import Rows

MAX_DRAWS = 4096


class Draws(NamedTuple):
    """Arrays that end in the axes `(draws, rows)`, on the networks' scale.

    Attributes:
        outputs: With the effects of known groups added in.
        loadings: `(effects, draws, rows)`: what each standard normal effect of a new group would
            add to the mean. It is zero in the rows of known groups, and None if there are none.
    """

    outputs: Outputs
    loadings: np.ndarray | None = None


class Member(Protocol):
    """Anything that gives draws.

    Attributes:
        kind: Its tag in a model file.
        view: The index of the view of the inputs that it reads.
    """

    kind: ClassVar[str]

    @property
    def view(self) -> int: ...

    @property
    def num_draws(self) -> int: ...

    def select(self, draws: np.ndarray) -> Self:
        """Only the draws at these indices, which may repeat."""

    def draws(self, rows: Rows) -> Draws:
        """At rows whose inputs are those of its view."""

    def write(self) -> dict[str, Any]:
        """Its fields in a model file. The class's `read` makes it again from them."""


def with_known(outputs: Outputs, rows: Rows) -> Outputs:
    """A member's own outputs, plus what is known to add to them at these rows."""
    if rows.offset is not None:
        outputs = outputs._replace(mean=outputs.mean + rows.offset)
    if rows.error_variance is not None and outputs.variance is not None:
        outputs = outputs._replace(variance=outputs.variance + rows.error_variance)
    return outputs


def thinned(member: Member, count: int) -> Member:
    """`count` draws, evenly spaced. They repeat if there are too few."""
    return member.select(evenly_spaced(member.num_draws, count))


def evenly_spaced(have: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * have / max(count, 1)).astype(int)


def concatenate(parts: list[Draws], axis: int) -> Draws:
    """Join along the draws (axis -2) or the rows (axis -1)."""

    def join(arrays: tuple[np.ndarray | None, ...]) -> np.ndarray | None:
        return None if arrays[0] is None else np.concatenate(arrays, axis)  # type: ignore[arg-type]

    if len(parts) == 1:
        return parts[0]
    outputs, loadings = zip(*parts, strict=True)
    return Draws(Outputs(*map(join, zip(*outputs, strict=True))), join(loadings))
