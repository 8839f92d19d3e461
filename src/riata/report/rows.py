"""How well each row is predicted: headline figures, a picture, and the worst-fitted rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata import plots
from riata.arrays import Array, Floats
from riata.families import FAMILIES
from riata.methods.data import Data
from riata.model import Model
from riata.model.links import MEANS
from riata.report import page
from riata.report.page import Html
from riata.selection.assessment import in_original_units, in_words, scored_rows, scores
from riata.tables.tidy import Table, format_value

_WORST = 10


@dataclass
class Predictions:
    """The rows that have both a weight and a prediction."""

    model: Model
    labels: Array
    y: Floats
    eta: Floats
    weights: Floats
    held_out: bool

    @classmethod
    def of(cls, model: Model, data: Data, held_out: Any, row_labels: Any) -> "Predictions":
        eta = data.X @ model.coef.T + model.intercept if held_out is None else held_out
        if held_out is None and data.offset is not None:
            eta = eta + data.offset
        eta = np.asarray(eta, dtype=float)
        if eta.shape != data.y.shape:
            raise ValueError(f"held_out has shape {eta.shape}, but the response {data.y.shape}")
        if row_labels is None:
            row_labels = np.arange(len(data.y if data.kept is None else data.kept)) + 1
        labels = data.align(row_labels, "row_labels")
        weights = np.ones(len(eta)) if data.weights is None else data.weights
        used = scored_rows(eta, weights)
        return cls(
            model, labels[used], data.y[used], eta[used], weights[used], held_out is not None
        )

    def figures(self) -> dict[str, str]:
        kind = "out of fold" if self.held_out else "in sample"
        found = scores(self.model, self.y, self.eta, self.weights)
        return {f"{label}, {kind}": text for label, text in in_words(found).items()}

    def section(self) -> list[Html]:
        source = (
            "Each row is predicted by a model that was fitted without it. The same folds chose "
            "the penalty or size, so these errors are slightly optimistic."
            if self.held_out
            else "These rows were used in the fit, so errors on new rows will be larger."
        )
        worst = [page.text("h3", "Worst-fitted rows"), page.table(self._worst())]
        if self.model.log_target:
            worst.append(page.text("p", "In order of their error on the logarithmic scale."))
        return [page.text("p", source), page.side_by_side(self._overview(), worst)]

    def _overview(self) -> list[Html]:
        classes, means = self.model.classes, MEANS[self.model.family](self.eta)
        if classes is None:
            caption = (
                f"Residuals{' of the logarithm' if self.model.log_target else ''}. A curve in "
                "the local mean, or a fan, suggests transforming the response."
            )
            return [page.picture(lambda ax: plots.residuals(means, self.y, ax=ax), caption)]
        if self.y.ndim == 1 and np.ptp(self.y):
            caption = f"ROC curve. The positive class is {format_value(classes[1])}."
            weights = self.weights
            return [
                page.picture(
                    lambda ax: plots.roc(self.eta, self.y, weights=weights, ax=ax), caption
                )
            ]
        if self.y.ndim == 1:
            return []
        counts = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(counts, (self.y.argmax(axis=1), self.eta.argmax(axis=1)), 1)
        columns = {f"as {label}": counts[:, k] for k, label in enumerate(classes.tolist())}
        heading = page.text("h3", "Rows of each class, by predicted class")
        return [heading, page.table(Table({"class": classes, **columns}))]

    def _worst(self) -> Table:
        losses = FAMILIES[self.model.family].deviance(self.y, self.eta[None])[0]
        rows = np.argsort(-losses, kind="stable")[:_WORST]
        columns: dict[str, Any] = {"row": self.labels[rows]}
        classes, y, eta = self.model.classes, self.y[rows], self.eta[rows]
        if classes is None:
            observed, predicted = in_original_units(self.model, y, eta)
            errors = {"observed": observed, "predicted": predicted, "error": observed - predicted}
            return Table(columns | errors)
        means = MEANS[self.model.family](eta)
        if y.ndim == 1:
            y, means = np.column_stack([1 - y, y]), np.column_stack([1 - means, means])
        columns |= {"observed": classes[y.argmax(1)], "predicted": classes[means.argmax(1)]}
        if self.model.family != "gaussian":
            columns["probability of the observed"] = (y * means).sum(axis=1)
        return Table(columns)
