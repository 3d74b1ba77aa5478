"""An observed error rate with its confidence bounds."""

from dataclasses import dataclass

CONFIDENCE = 0.95


@dataclass(frozen=True)
class ErrorRate:
    """`count` errors among `total` independent parts, with exact (Clopper-Pearson) bounds.

    Each bound is one-sided with 95% confidence, so together they form a 90% interval. For example, 0 errors among 20
    parts give an upper bound of 14%.
    """

    count: int
    total: int

    @property
    def value(self) -> float | None:
        return self.count / self.total if self.total else None

    @property
    def low(self) -> float:
        return 1 - ErrorRate(self.total - self.count, self.total).high

    @property
    def high(self) -> float:
        from scipy.special import betaincinv  # imported lazily, because it slows every command's start

        if self.count >= self.total:
            return 1.0
        return float(betaincinv(self.count + 1, self.total - self.count, CONFIDENCE))

    def __str__(self) -> str:
        if self.value is None:
            return "not measured"
        return f"{self.count} of {self.total}, {self.value:.1%} (between {self.low:.1%} and {self.high:.1%})"
