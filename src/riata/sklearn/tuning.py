"""What the cross-validating estimators share: scikit-learn's folds, and the choice of a point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from riata.arrays import Array, Floats, Ints, Matrix
from riata.methods.data import Data
from riata.selection.metrics import summarise

_DEFAULT_FOLDS = 5


@dataclass(repr=False, eq=False, kw_only=True)
class Tuned:
    """An estimator that chooses its penalty on held-out rows."""

    cv: Any = None
    rule: str = "min"

    def get_metadata_routing(self) -> Any:
        """Where `fit` sends metadata: weights to the estimator, groups to its splitter."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        # Any `cv` but a splitter takes no metadata, and looking at a generator would use it up.
        splitter = self.cv if hasattr(self.cv, "split") else check_cv()
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=splitting)

    def _splits(self, X: Matrix, y: Array, metadata: dict[str, Any]) -> list[tuple[Ints, Ints]]:
        if get_config()["enable_metadata_routing"]:
            metadata = process_routing(self, "fit", **metadata)["splitter"]["split"]
        cv = self.cv
        if cv is None and is_classifier(self):  # no more folds than the largest class can fill
            cv = int(np.unique(y, return_counts=True)[1].max().clip(2, _DEFAULT_FOLDS))
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        rows = np.arange(len(y))  # turns masks and lists into indices
        return [(rows[train], rows[test]) for train, test in splitter.split(X, y, **metadata)]

    def _choose(self, scores: Floats, penalties: Floats) -> int:
        """The point that `rule` picks from (folds, points) scores. Ties go to the first."""
        (best,) = best_place(scores)
        if self.rule == "min":
            return best
        mean, se = summarise(scores, np.ones(len(scores)))
        near = mean >= mean[best] - se[best]
        return int(np.where(near, penalties, -np.inf).argmax()) if near.any() else best


def best_place(scores: Floats) -> list[int]:
    """Where the total over folds, which are the first axis, is first at its highest."""
    totals = scores.sum(axis=0)
    first = np.where(np.isnan(totals), -np.inf, totals).argmax()
    return [int(index) for index in np.unravel_index(first, totals.shape)]


def weighting(data: Data, rows: Any = slice(None)) -> dict[str, Floats]:
    """The keyword that gives a scorer the rows' weights; a scorer may not take one otherwise."""
    return {} if data.weights is None else {"sample_weight": data.weights[rows]}
