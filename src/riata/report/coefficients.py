"""The part of a report that shows a model's columns: their importance, then each term."""

from functools import partial

from riata import plots
from riata.arrays import Array
from riata.model import Model
from riata.model.describe import UNRELIABLE, by_reliability, effect_scale, importance_caption
from riata.report import page
from riata.report.page import Html
from riata.tables.tidy import Table, format_value

_BARS = 15


def coefficient_section(model: Model) -> list[Html]:
    if model.coef.ndim == 1:
        intercept = page.text("p", f"The intercept is {format_value(model.intercept)}.")
    else:
        intercept = page.table(Table({"class": model.classes, "intercept": model.intercept}))
    if not model.size:
        return [page.text("p", "No column is kept."), intercept]
    terms = model.table()
    sound, unreliable = by_reliability(terms)
    parts = {"Kept terms": sound, UNRELIABLE: unreliable}
    tables = [[page.text("h3", h), page.table(rows)] for h, rows in parts.items() if len(rows)]
    reading = (
        f"A coefficient is the change in {effect_scale(model)} for one unit of its term, with the "
        "others held fixed; a standardised one, for one standard deviation. The most important "
        "come first."
    )
    return [
        page.side_by_side(*_pictures(model, terms, sound)),
        page.text("p", reading),
        intercept,
        page.side_by_side(*tables),
    ]


def _pictures(model: Model, terms: Table, sound: Table) -> list[list[Html]]:
    if model.scales is None:
        return []
    ranked = model.importance()
    caption = importance_caption(ranked, terms, _BARS)
    pictures = [_bars(ranked["importance"], ranked["column"], "importance", caption)]
    if model.coef.ndim == 1 and len(sound):
        caption = "Standardised coefficients."
        caption += "" if len(sound) == len(terms) else " Unreliable ones are left out."
        values, names = sound["standardised"], sound["term"]
        pictures.append(_bars(values, names, "standardised coefficient", caption))
    return pictures


def _bars(values: Array, names: Array, xlabel: str, caption: str) -> list[Html]:
    draw = partial(plots.coefficients, values, names.tolist(), xlabel=xlabel, max_bars=_BARS)
    return [page.picture(draw, caption, 1.1 + 0.21 * min(len(values), _BARS))]
