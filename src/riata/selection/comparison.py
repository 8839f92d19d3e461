"""The result of `compare`: each method's held-out error, and its paired distance from the best."""

import html
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.model import Model
from riata.tables.tidy import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STEPS = 800  # of LARS-EN, of which a comparison follows some hundreds of paths
_NAMES_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`models` are fitted to the training rows; under nested cross-validation, to all rows."""

    models: dict[str, Model]
    parameters: dict[str, dict[str, float]]
    skipped: dict[str, str]  # why each method was left out
    metric: str
    scored_on: str
    losses: Floats  # (methods, held-out rows), averaged over repeats
    weights: Floats
    clusters: Ints  # rows of one group are not independent, and count as one

    def _summary(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted mean of each row of `values`, and its standard error: NaN of one cluster."""
        shares, count = self.weights / self.weights.sum(), int(self.clusters.max()) + 1
        means = values @ shares
        totals = [np.bincount(self.clusters, row) for row in (values - means[:, None]) * shares]
        spreads = np.hypot.reduce(totals, axis=1, initial=0.0)
        return means, spreads * (np.sqrt(count / (count - 1)) if count > 1 else np.nan)

    @cached_property
    def _figures(self) -> dict[str, Any]:
        error, se = self._summary(self.losses)
        difference, paired_se = self._summary(self.losses - self.losses[error.argmin()])
        # Methods may agree but for rounding; and with no standard error, none can be told apart.
        tied = ~(difference > paired_se + 1e-9 * error.min())
        return {
            "error": error,
            "se": se,
            "difference": difference,
            "difference_se": paired_se,
            "tied": tied,
        }

    @property
    def best(self) -> str:
        """The method with the least error."""
        return list(self.models)[int(self._figures["error"].argmin())]

    @property
    def tied(self) -> list[str]:
        """The best method and those within one paired standard error of it."""
        return [name for name, tied in zip(self.models, self._figures["tied"], strict=True) if tied]

    def columns(self, method: str) -> list[str]:
        """The columns that a method keeps."""
        model = self.models[method]
        return [model.feature_names[j] for j in model.coef.nonzero()[0]]

    def _kept(self, method: str) -> str:
        names = self.columns(method)
        if len(names) == len(self.models[method].coef):
            return "all"
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        return ", ".join(names[:_NAMES_SHOWN]) + more or "none"

    def table(self) -> Table:
        """A row for each method."""
        parameters = [
            ", ".join(f"{name} {value:.4g}" for name, value in self.parameters[method].items())
            for method in self.models
        ]
        described = {
            "parameters": parameters,
            "size": [model.size for model in self.models.values()],
            "columns": [self._kept(method) for method in self.models],
        }
        return Table({"method": list(self.models)} | self._figures | described)

    def notes(self) -> list[str]:
        """Sentences to go under the table."""
        others = ", ".join(name for name in self.tied if name != self.best)
        verdict = (
            f"tied within one paired standard error: {others}" if others else "no other is tied"
        )
        if not self.clusters.any():
            verdict = "one held-out row or group gives no standard error, so all count as tied"
        return [
            f"error is {self.metric} on {self.scored_on}",
            f"best: {self.best}; {verdict}",
            *(f"{name} was skipped: {why}" for name, why in self.skipped.items()),
            *(
                f"{name} is near the limit of {MOST_STEPS} steps; cv_path may find a better one"
                for name, parameters in self.parameters.items()
                if parameters.get("step", 0) > 0.9 * MOST_STEPS
            ),
        ]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the models, ready for JSON."""
        rows = self.table().rows()
        for row in rows:
            if not self.clusters.any():
                row["se"] = row["difference_se"] = None
            row["parameters"] = self.parameters[row["method"]]
            row["columns"] = self.columns(row["method"])
        verdict = {"best": self.best, "tied": self.tied, "skipped": self.skipped}
        return {"metric": self.metric, "scored_on": self.scored_on, "methods": rows} | verdict

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each error with its standard error; the best and its ties stand out."""
        from riata import plots

        error, se, tied = (self._figures[name] for name in ("error", "se", "tied"))
        label = f"held-out {self.metric}"
        return plots.comparison(list(self.models), error, se, tied=tied, xlabel=label, ax=ax)

    def __repr__(self) -> str:
        return "\n".join([self.table().to_text(), "", *self.notes()])

    def _repr_html_(self) -> str:
        return f"{self.table().to_html()}<p>{'<br>'.join(map(html.escape, self.notes()))}</p>"
