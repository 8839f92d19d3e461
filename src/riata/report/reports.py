"""What goes on the page of a fit, and on the page of a comparison."""

import shlex
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.methods.data import Data
from riata.methods.path import Path
from riata.methods.ridge import RidgePath
from riata.model import Model
from riata.report import page
from riata.report.coefficients import coefficient_section
from riata.report.page import Html
from riata.report.rows import Predictions
from riata.selection.grouping import correlated_groups
from riata.tables.tidy import Table, counted, format_value, listing

if TYPE_CHECKING:
    from riata.selection.comparison import Comparison

_PATH = "The path of fits on all rows."


def fit_report(
    model: Model,
    data: Data,
    *,
    title: str,
    command: Sequence[str] = (),
    notices: Sequence[str] = (),
    choice: Sequence[str] = (),
    candidates: Table | None = None,
    search: Any = None,
    held_out: Any = None,
    row_labels: Any = None,
) -> str:
    """The page for `model`, which was fitted to `data`.

    `notices` say what was done to the data, and `choice` what was chosen among `candidates`.
    `search` is the result that chose it, whose curve and path are drawn. `held_out` is each
    row's out-of-fold linear predictor, and `row_labels` names each row of the input.
    """
    in_memory = data.chunks is None
    predictions = Predictions.of(model, data, held_out, row_labels) if in_memory else None
    figures = {
        "model": model.method or model.family,
        "rows": f"{data.n_rows:,}",
        "terms kept": f"{model.size:,} of {data.n_columns:,}",
    }
    chosen = [page.text("p", sentence) for sentence in choice]
    if candidates is not None:
        chosen.append(page.table(candidates))
    sections = {
        "What was done to the data": [page.bullets(_treatment(model, notices))],
        "What was chosen": [
            *chosen,
            _settings(model),
            page.side_by_side(*_searched(search, model)),
        ],
        "Coefficients": coefficient_section(model),
        "Correlated groups": _groups(model, data) if in_memory else [],
        "How well it predicts": predictions.section() if predictions else [],
        "To repeat this": _command(command),
    }
    return page.document(title, figures | (predictions.figures() if predictions else {}), sections)


def comparison_report(
    comparison: "Comparison",
    data: Data,
    *,
    title: str,
    command: Sequence[str] = (),
    notices: Sequence[str] = (),
) -> str:
    """The page for `riata.compare`'s result on `data`, with the best method's coefficients."""
    table = comparison.table()
    caption = (
        "Held-out error of each method. Bars reach one standard error each way. Ties are judged "
        "by row-by-row differences from the best, which vary less than the errors do."
    )
    best = comparison.models[comparison.best]
    sections = {
        "What was done to the data": [page.bullets(_treatment(best, notices))],
        "What was chosen": [
            page.table(table),
            page.bullets(comparison.notes()),
            page.picture(comparison.plot, caption, 1.2 + 0.35 * len(table)),
        ],
        f"Coefficients of {comparison.best}": coefficient_section(best),
        "Correlated groups": _groups(best, data),
        "To repeat this": _command(command),
    }
    tied = ", ".join(name for name in comparison.tied if name != comparison.best)
    figures = {"lowest error": comparison.best, "tied with it": tied or "none"}
    return page.document(title, figures, sections)


def _treatment(model: Model, notices: Sequence[str]) -> list[str]:
    encoding = model.encoding
    lines = list(notices or ([] if encoding is None else encoding.notices))
    if encoding is not None and encoding.categorical:
        lines.append(f"Each level became a term of its own in {listing(encoding.categorical, 10)}.")
    if model.log_target:
        lines.append("The model was fitted to the logarithm of the response.")
    if model.needs_offset:
        lines.append("The model has an offset, which prediction needs too.")
    return lines or ["Nothing needed cleaning or encoding."]


def _settings(model: Model) -> Html:
    facts = model.settings | {k: v for k, v in model.statistics.items() if k == "kkt"}
    row = {name: [value] for name, value in facts.items() if np.isscalar(value)}
    return Html(page.text("h3", "Settings of the fit") + page.table(Table(row)) if row else "")


def _searched(search: Any, model: Model) -> list[list[Html]]:
    """The search's own picture, and that of the path that it chose from."""
    if search is None:
        return []
    pictures = [[page.picture(search.plot, "The candidates, from the simplest on the left.")]]
    path = getattr(search, "path", getattr(search, "knots", None))
    if isinstance(search, RidgePath) and search.coefs.ndim == 2:
        pictures.append([page.picture(partial(search.plot, coefficients=True), _PATH)])
    elif path is not None:
        draw, caption = path.plot, _PATH
        if isinstance(path, Path) and "lambda" in model.settings:
            draw = partial(draw, marks={"chosen": model.settings["lambda"]})
        if model.coef.ndim == 2 and model.classes is not None:
            caption += f" These are the coefficients of class {format_value(model.classes[0])}."
        pictures.append([page.picture(draw, caption)])
    return pictures


def _groups(model: Model, data: Data) -> list[Html]:
    groups = correlated_groups(model, data)
    linked = f"correlated at {groups.threshold:g} or more"
    if not len(groups):
        return [page.text("p", f"No kept column is {linked} with another.")]
    advice = (
        f"{counted(len(groups), 'group')} of columns {linked}. The members of a group can stand "
        "in for each other, so a new sample may keep different ones: read the group as a whole."
    )
    return [page.text("p", advice), page.table(groups.table())]


def _command(command: Sequence[str]) -> list[Html]:
    return [page.text("pre", shlex.join(command))] if command else []
