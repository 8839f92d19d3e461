"""What goes on the page of a fit, and on the page of a comparison."""

import shlex
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from riata import plots
from riata.methods.data import Data
from riata.methods.path import Path
from riata.model import Model
from riata.model.describe import FEW_ROWS
from riata.report import page
from riata.report.page import Html
from riata.report.rows import Predictions
from riata.selection.grouping import correlated_groups
from riata.tables.tidy import Table, counted, format_value

if TYPE_CHECKING:
    from riata.selection.comparison import Comparison

_BARS = 15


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
        "Coefficients": _coefficients(model),
        "Correlated groups": _groups(model, data) if in_memory else [],
        "How well it predicts": predictions.section() if predictions else [],
        "To repeat this": _command(command),
    }
    return page.document(title, figures | (predictions.figures() if predictions else {}), sections)


def comparison_report(
    comparison: "Comparison",
    *,
    title: str,
    command: Sequence[str] = (),
    notices: Sequence[str] = (),
    choice: Sequence[str] = (),
) -> str:
    """The page for the result of `riata.compare`, with the best method's coefficients."""
    table = comparison.table()
    caption = "Held-out error of each method. Bars reach one standard error each way."
    best = comparison.models[comparison.best]
    sections = {
        "What was done to the data": [page.bullets(_treatment(best, notices))],
        "What was chosen": [
            *(page.text("p", sentence) for sentence in choice),
            page.table(table),
            page.bullets(comparison.notes()),
            page.picture(comparison.plot, caption, 1.2 + 0.35 * len(table)),
        ],
        f"Coefficients of {comparison.best}": _coefficients(best),
        "To repeat this": _command(command),
    }
    tied = ", ".join(name for name in comparison.tied if name != comparison.best)
    figures = {"lowest error": comparison.best, "tied with it": tied or "none"}
    return page.document(title, figures, sections)


def _treatment(model: Model, notices: Sequence[str]) -> list[str]:
    lines = [*notices, *([] if model.encoding is None else model.encoding.notices)]
    return list(dict.fromkeys(lines)) or ["Every row and column was used as it was given."]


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
    if path is not None:
        draw, caption = path.plot, "The path of fits on all rows."
        if isinstance(path, Path) and "lambda" in model.settings:
            draw = partial(draw, marks={"chosen": model.settings["lambda"]})
        if model.coef.ndim == 2 and model.classes is not None:
            caption += f" These are the coefficients of class {format_value(model.classes[0])}."
        pictures.append([page.picture(draw, caption)])
    return pictures


def _coefficients(model: Model) -> list[Html]:
    if model.coef.ndim == 1:
        intercept = page.text("p", f"The intercept is {format_value(model.intercept)}.")
    else:
        intercept = page.table(Table({"class": model.classes, "intercept": model.intercept}))
    if not model.size:
        return [page.text("p", "No column is kept."), intercept]
    terms = model.table()
    parts = [_importance(model, terms), page.text("p", _reading(model)), intercept]
    if "reliable" not in terms:
        return [*parts, page.table(terms)]
    reliable = terms["reliable"]
    terms = Table({name: terms[name] for name in terms if name not in ("column", "reliable")})
    parts.append(page.table(terms.take(reliable)))
    if not reliable.all():
        parts.append(page.text("h3", f"Unreliable: effects that rest on under {FEW_ROWS} rows"))
        parts.append(page.table(terms.take(~reliable)))
    return parts


def _reading(model: Model) -> str:
    scale = "the logarithm of the response" if model.log_target else "the response"
    if model.family == "poisson":
        scale = "the logarithm of the expected count"
    elif model.family == "multinomial":
        scale = "its class's log odds"
    elif model.classes is not None:
        measure = "log odds of" if model.family == "binomial" else "score for"
        scale = f"the {measure} class {format_value(model.classes[1])}"
    return (
        f"A coefficient is the change in {scale} for one unit of its term, with the others held "
        "fixed; a standardised one, for one standard deviation. The most important come first."
    )


def _importance(model: Model, terms: Table) -> Html:
    def bars(values: Any, names: Any, xlabel: str, caption: str) -> list[Html]:
        def draw(ax: Any) -> None:
            plots.coefficients(values, names, xlabel=xlabel, max_bars=_BARS, ax=ax)

        return [page.picture(draw, caption, 1.1 + 0.21 * min(len(values), _BARS))]

    if model.scales is None:
        return Html("")
    ranked = model.importance()
    caption = (
        "Importance. The standard deviation of a column's whole contribution, all levels together."
    )
    pictures = [bars(ranked["importance"], ranked["column"], "importance", caption)]
    if model.coef.ndim == 1:
        caption = "Standardised coefficients."
        if "reliable" in terms and not terms["reliable"].all():
            terms, caption = (
                terms.take(terms["reliable"]),
                f"{caption} Unreliable ones are left out.",
            )
        if len(terms):
            pictures.append(
                bars(terms["standardised"], terms["term"], "standardised coefficient", caption)
            )
    return page.side_by_side(*pictures)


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
