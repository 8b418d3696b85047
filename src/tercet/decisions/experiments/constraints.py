"""Linear constraints among settings, such as `a + b + c = 1`. They are parsed, and never run."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tercet.errors import TercetError
from tercet.files.names import find_columns, quote

MAX_CONSTRAINTS, _LONGEST = 100, 2000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SIGNS = {"=": "==", "≤": "<=", "≥": ">=", "\N{MULTIPLICATION SIGN}": "*", "\N{MINUS SIGN}": "-"}
_RELATIONS = {ast.Eq: "=", ast.LtE: "<=", ast.Lt: "<", ast.GtE: "<=", ast.Gt: "<"}
_EXAMPLES = "'a + b + c = 1' or 'a <= 2*b'"


class Constraint(NamedTuple):
    """`factors @ settings`, then `relation` (`=`, `<=` or `<`), then `bound`.

    Attributes:
        label: What a message calls it.
        factors: One for each of the columns among which it was read.
    """

    label: str
    factors: np.ndarray
    relation: str
    bound: float

    def holds(self, settings: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
        """For each row. The `tolerance` is a share of the terms' size."""
        excess = settings @ self.factors - self.bound
        slack = tolerance * (abs(settings) @ abs(self.factors) + abs(self.bound))
        if self.relation == "=":
            return abs(excess) <= slack
        return excess <= slack if self.relation == "<=" else excess < -slack


def read_constraints(texts: Any, names: Sequence[str]) -> list[Constraint]:
    """A chain gives one for each of its relations.

    >>> [(each.factors.tolist(), each.bound) for each in read_constraints("1 <= a/2 <= b", "ab")]
    [([-0.5, 0.0], -1.0), ([0.5, -1.0], 0.0)]
    """
    texts = [texts] if isinstance(texts, str) else [] if texts is None else texts
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise TercetError(f"constraints must be a list of texts, such as {_EXAMPLES}")
    if len(texts) > MAX_CONSTRAINTS or any(len(text) > _LONGEST for text in texts):
        raise TercetError(
            f"there may be {MAX_CONSTRAINTS} constraints at most, each of {_LONGEST:,} characters"
        )
    return [each for text in texts for each in _read(text, names)]


def columns_in(constraints: Sequence[Constraint]) -> np.ndarray:
    """The places of the columns that any of them uses."""
    return np.flatnonzero(np.any([each.factors for each in constraints], axis=0))


def all_hold(
    constraints: Sequence[Constraint], settings: np.ndarray, tolerance: float = 1e-9
) -> np.ndarray:
    is_met = np.ones(len(settings), bool)
    for each in constraints:
        is_met &= each.holds(settings, tolerance)
    return is_met


def unsatisfiable(constraints: list[Constraint], can_hold: Any, among: str) -> TercetError:
    """The error that names only those which conflict. `can_hold` judges any list of them."""
    for each in list(constraints):
        others = [other for other in constraints if other is not each]
        if others and not can_hold(others):
            constraints = others
    labels = list(dict.fromkeys(each.label for each in constraints))
    together = " together" * (len(labels) > 1)
    return TercetError(f"no {among} satisfies {' and '.join(labels)}{together}")


def _read(text: str, names: Sequence[str]) -> Iterator[Constraint]:
    try:
        tree = ast.parse(" ".join(_tokens(text, names)), mode="eval").body
        if not isinstance(tree, ast.Compare):
            raise SyntaxError
        with np.errstate(all="ignore"):
            sides = [_linear(side, len(names), text) for side in (tree.left, *tree.comparators)]
    except (SyntaxError, RecursionError, MemoryError):
        raise TercetError(f"a constraint must be like {_EXAMPLES}; got {quote(text)}") from None
    for sign, (left, right) in zip(tree.ops, pairwise(sides), strict=True):
        if not np.isfinite([left, right]).all():
            raise TercetError(f"the constraint {quote(text)} has a number that is not finite")
        terms = right - left if isinstance(sign, ast.Gt | ast.GtE) else left - right
        if not terms[:-1].any():
            raise TercetError(f"the constraint {quote(text)} depends on no setting")
        yield Constraint(quote(text), terms[:-1], _RELATIONS[type(sign)], 0 - float(terms[-1]))


def _tokens(text: str, names: Sequence[str]) -> Iterator[str]:
    """Only numbers, signs and `x<place>` come out. A column's name may hold spaces or signs."""
    written = [name for name in names if name.strip() and not re.fullmatch(_NUMBER, name)]
    spelt = [r"\s+".join(map(re.escape, name.split())) for name in sorted(written, key=len)[::-1]]
    pattern = (
        rf"(?P<name>(?i:{'|'.join([*spelt, '(?!)'])})(?!\w)|[^\W\d]\w*)|(?P<number>{_NUMBER})"
        rf"|(?P<sign>[<>=]=?|[-+*/(){''.join(_SIGNS)}])|\S"
    )
    last = None
    for token in re.finditer(pattern, text):
        if last == "number" and (token["name"] or token["sign"] == "("):
            yield "*"
        if token["name"]:
            where = f"the constraint {quote(text)} cannot be read, as the set of candidates"
            yield f"x{find_columns([token['name']], names, where)[0]}"
        elif token["number"]:
            yield repr(float(token["number"])).replace("inf", "1e999")
        elif token["sign"]:
            yield _SIGNS.get(token["sign"], token["sign"])
        else:
            raise SyntaxError
        last = token.lastgroup


def _linear(node: ast.expr, width: int, text: str) -> np.ndarray:
    """The factor of each column, and last the constant."""
    match node:
        case ast.Constant(float(number)):
            return np.r_[np.zeros(width), number]
        case ast.Name(name):
            return 1.0 * (np.arange(width + 1) == int(name[1:]))
        case ast.UnaryOp(sign, operand):
            return _linear(operand, width, text) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, sign, second):
            left, right = _linear(first, width, text), _linear(second, width, text)
            if isinstance(sign, ast.Add | ast.Sub):
                return left + right if isinstance(sign, ast.Add) else left - right
            if not right[:-1].any():
                return left * right[-1] if isinstance(sign, ast.Mult) else left / right[-1]
            if not left[:-1].any() and isinstance(sign, ast.Mult):
                return right * left[-1]
            raise TercetError(
                f"the constraint {quote(text)} is not linear: a setting may be multiplied or "
                "divided only by a number. Write 'a / b <= 2' as 'a <= 2*b'"
            )
    raise SyntaxError
