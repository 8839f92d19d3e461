"""The part of a report that shows a model's columns: their importance, then each term."""

from functools import partial

import numpy as np

from riata import plots
from riata.arrays import Array
from riata.model import Model
from riata.model.describe import FEW_ROWS
from riata.report import page
from riata.report.page import Html
from riata.tables.tidy import Table, format_value, listing

_BARS = 15


def coefficient_section(model: Model) -> list[Html]:
    if model.coef.ndim == 1:
        intercept = page.text("p", f"The intercept is {format_value(model.intercept)}.")
    else:
        intercept = page.table(Table({"class": model.classes, "intercept": model.intercept}))
    if not model.size:
        return [page.text("p", "No column is kept."), intercept]
    terms = model.table()
    reliable = terms["reliable"] if "reliable" in terms else np.ones(len(terms), bool)
    shown = Table({name: terms[name] for name in terms if name not in ("column", "reliable")})
    parts = {
        "Kept terms": shown.take(reliable),
        f"Unreliable: from under {FEW_ROWS} rows each": shown.take(~reliable),
    }
    tables = [[page.text("h3", h), page.table(rows)] for h, rows in parts.items() if len(rows)]
    return [
        page.side_by_side(*_pictures(model, terms, reliable)),
        page.text("p", _reading(model)),
        intercept,
        page.side_by_side(*tables),
    ]


def _reading(model: Model) -> str:
    scale = "the logarithm of the response" if model.log_target else "the response"
    if model.family == "poisson":
        scale = "the logarithm of the expected count"
    elif model.family == "multinomial":
        scale = "its class's score (two classes' scores differ by their log odds)"
    elif model.classes is not None:
        measure = "log odds of" if model.family == "binomial" else "score for"
        scale = f"the {measure} class {format_value(model.classes[1])}"
    return (
        f"A coefficient is the change in {scale} for one unit of its term, with the others held "
        "fixed; a standardised one, for one standard deviation. The most important come first."
    )


def _pictures(model: Model, terms: Table, reliable: Array) -> list[list[Html]]:
    if model.scales is None:
        return []
    ranked = model.importance()
    caption = "Importance. The standard deviation of each column's whole contribution."
    if fragile := _resting_on_few_rows(ranked["column"][:_BARS], terms, reliable):
        caption += f" Mostly from unreliable terms: {listing(fragile)}."
    pictures = [_bars(ranked["importance"], ranked["column"], "importance", caption)]
    if model.coef.ndim == 1 and reliable.any():
        caption = "Standardised coefficients."
        caption += "" if reliable.all() else " Unreliable ones are left out."
        values, names = terms["standardised"][reliable], terms["term"][reliable]
        pictures.append(_bars(values, names, "standardised coefficient", caption))
    return pictures


def _resting_on_few_rows(columns: Array, terms: Table, reliable: Array) -> list[str]:
    if reliable.all():
        return []
    balance = np.where(reliable, 1, -1) * terms["standardised"] ** 2
    return [name for name in columns if balance[terms["column"] == name].sum() < 0]


def _bars(values: Array, names: Array, xlabel: str, caption: str) -> list[Html]:
    draw = partial(plots.coefficients, values, names.tolist(), xlabel=xlabel, max_bars=_BARS)
    return [page.picture(draw, caption, 1.1 + 0.21 * min(len(values), _BARS))]
