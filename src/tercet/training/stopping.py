"""When to stop training early."""

from dataclasses import dataclass

from tercet.errors import TercetError, require_choice, require_count


@dataclass(frozen=True)
class EarlyStopper:
    """Stop once more than `patience` epochs in a row fail to beat the best by over `min_delta`.

    The best epoch's weights come back. These are settings only, so stages may share one.
    """

    metric: str = "nll"
    mode: str = "min"
    patience: int = 10
    min_delta: float = 0.0
    source: str = "validation"

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, ("min", "max"))
        require_choice("source", self.source, ("validation", "train"))
        require_count("patience", self.patience, least=0)
        if not self.min_delta >= 0:
            raise TercetError(f"min_delta must be zero or more; got {self.min_delta!r}")

    def improves(self, value: float, best: float | None) -> bool:
        if best is None:
            return True
        return (best - value if self.mode == "min" else value - best) > self.min_delta
