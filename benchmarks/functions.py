"""Standard test functions of computer experiments and of search, from their published formulas."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Function(NamedTuple):
    """`formula` takes one array for each of `ranges`. `least` is its minimum, if that is sought."""

    formula: Callable[..., Any]
    ranges: dict[str, tuple[float, float]]
    least: float = np.nan

    def __call__(self, rows: pd.DataFrame) -> Any:
        return self.formula(*rows[list(self.ranges)].to_numpy(float).T)

    def at(self, shares: np.ndarray) -> pd.DataFrame:
        """The rows that lie these shares of the way through each range."""
        low, high = np.transpose(list(self.ranges.values()))
        return pd.DataFrame(low + shares * (high - low), columns=list(self.ranges))


def _named(*ranges: tuple[float, float]) -> dict[str, tuple[float, float]]:
    return {f"x{index}": (float(low), float(high)) for index, (low, high) in enumerate(ranges)}


def _branin(a, b):
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def _hartmann(*x):
    depths = np.array([1, 1.2, 3, 3.2])
    rates = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
        [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
        [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
        [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
    ]
    return -np.exp(-(rates * (np.transpose(x)[:, None] - centres) ** 2).sum(axis=2)) @ depths


def _borehole(well, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    log_ratio = np.log(reach / well)
    friction = 2 * length * upper_flow / (log_ratio * well**2 * conductivity)
    resistance = log_ratio * (1 + friction + upper_flow / lower_flow)
    return 2 * np.pi * upper_flow * (upper_head - lower_head) / resistance


def _circuit(base_1, base_2, feedback, collector_1, collector_2, gain):
    base_voltage, load = 12 * base_2 / (base_1 + base_2), gain * (collector_2 + 9)
    total = (base_voltage + 0.74) * load + 11.35 * feedback + 0.74 * feedback * load / collector_1
    return total / (load + feedback)


def _piston(mass, area, volume, spring, pressure, ambient, gas):
    force, energy = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume / gas
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * energy * ambient) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * energy * ambient / filled**2))


def _wing(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    size = area**0.758 * fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * shape * size + area * paint


def _friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _gramacy(a, b):
    """The objective, and two limits that must not pass zero (Gramacy et al., 2016)."""
    wave = 1.5 - a - 2 * b - 0.5 * np.sin(2 * np.pi * (a**2 - 2 * b))
    return np.column_stack([a + b, wave, a**2 + b**2 - 1.5])


BRANIN = Function(_branin, _named((-5, 10), (0, 15)), 0.397887)
HARTMANN = Function(_hartmann, _named(*[(0, 1)] * 6), -3.32237)
GRAMACY = Function(_gramacy, _named((0, 1), (0, 1)), 0.5998)
# fmt: off
SIMULATORS = {
    "borehole": Function(_borehole, _named(
        (0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110), (63.1, 116), (700, 820),
        (1120, 1680), (9855, 12_045),
    )),
    "circuit": Function(_circuit, _named(
        (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300),
    )),
    "piston": Function(_piston, _named(
        (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000), (290, 296),
        (340, 360),
    )),
    "wing": Function(_wing, _named(
        (150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6),
        (1700, 2500), (0.025, 0.08),
    )),
    "friedman": Function(_friedman, _named(*[(0, 1)] * 5)),
    "branin": BRANIN,
    "hartmann": HARTMANN,
}
# fmt: on
