"""A model as people read it: tables of coefficients and importance, and the summary."""

import html
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.tables.tidy import Table, counted, format_value, listing

if TYPE_CHECKING:
    from riata.model.fitted import Model

_FEW_ROWS = 10  # an effect that rests on fewer rows than this is unreliable
UNRELIABLE = f"Unreliable, since under {_FEW_ROWS} rows have the level, or lack it"
_HTML_ROWS = 40
_FIT_FIGURES = ("sigma", "df_residual", "r_squared", "adjusted_r_squared", "aic", "bic")


def headline(model: "Model") -> str:
    kind = " ".join(filter(None, [model.method, f"({model.family})"]))
    target = f" of {format_value(model.target)}" if model.target else ""
    return f"{kind}{target}, {model.size:,} of {counted(model.coef.shape[-1], 'column')} kept"


def _sources(model: "Model") -> Ints:
    """The position of the source column behind each coefficient."""
    return np.arange(model.coef.shape[-1]) if model.encoding is None else model.encoding.sources


def _spreads(model: "Model", scales: Floats) -> Floats:
    """The standard deviation of each source column's contribution (variances add over outputs)."""
    coef = np.atleast_2d(model.coef)
    # A column filled with its mean is uncorrelated with its indicator, so their variances add.
    variances = np.bincount(_sources(model), ((coef * scales) ** 2).sum(axis=0))
    if model.encoding is not None:
        for source, levels in model.encoding.levels.items():
            effects = coef[:, model.encoding.span(source)]
            centred = effects - (effects @ levels.shares)[:, None]
            variances[source] = (centred**2 @ levels.shares).sum()
    return np.sqrt(variances)


def importance(model: "Model") -> Table:
    if model.scales is None:
        raise ValueError("importance needs the scales of the columns, which this model lacks")
    spreads = _spreads(model, model.scales)
    kept = np.unique(_sources(model)[np.atleast_2d(model.coef).any(axis=0)])
    kept = kept[np.argsort(-spreads[kept], kind="stable")]
    names = model.feature_names if model.encoding is None else model.encoding.columns
    return Table({"column": [names[source] for source in kept], "importance": spreads[kept]})


def coefficients(model: "Model", zeros: bool) -> Table:
    coef = np.atleast_2d(model.coef)
    outputs, terms = np.nonzero(np.ones_like(coef) if zeros else coef)
    standardised = None if model.scales is None else coef[outputs, terms] * model.scales[terms]
    if not zeros and model.scales is not None and standardised is not None:
        sources = _sources(model)[terms]
        spreads = _spreads(model, model.scales)[sources]
        order = np.lexsort((-np.abs(standardised), sources, -spreads))
        outputs, terms, standardised = outputs[order], terms[order], standardised[order]
    names = model.feature_names
    columns: dict[str, Any] = {"term": [names[term] for term in terms]}
    if model.coef.ndim == 2:
        heading, labels = _outputs(model)
        columns[heading] = [labels[k] for k in outputs]
    columns["coefficient"] = coef[outputs, terms]
    if standardised is not None:
        columns["standardised"] = standardised
    if model.inference is not None:
        tests = model.inference.columns()
        columns |= {name: values[1:][terms] for name, values in tests.items() if name != "estimate"}
    if model.encoding is not None and not model.encoding.is_plain:
        rows = model.encoding.row_counts[terms]
        columns["column"] = [model.encoding.columns[j] for j in model.encoding.sources[terms]]
        columns["rows"] = [int(count) or None for count in rows]
        columns["reliable"] = model.encoding.support[terms] >= _FEW_ROWS
    return Table(columns)


def by_reliability(terms: Table) -> tuple[Table, Table]:
    """A table of coefficients in two parts, to be shown: the sound terms, and the unreliable."""
    reliable = terms["reliable"] if "reliable" in terms else np.ones(len(terms), bool)
    shown = Table({name: terms[name] for name in terms if name not in ("column", "reliable")})
    return shown.take(reliable), shown.take(~reliable)


def importance_caption(ranked: Table, terms: Table, limit: int | None) -> str:
    """What importance is, and which of the first `limit` columns owe theirs to a few rows."""
    caption = "Importance: the standard deviation of each column's whole contribution."
    if "reliable" not in terms or terms["reliable"].all():
        return caption
    balance = Counter[str]()
    squares = np.where(terms["reliable"], 1, -1) * terms["standardised"] ** 2
    for column, square in zip(terms["column"], squares, strict=True):
        balance[column] += square
    fragile = [column for column in ranked["column"][:limit] if balance[column] < 0]
    return f"{caption} Mostly from unreliable terms: {listing(fragile)}." if fragile else caption


def effect_scale(model: "Model") -> str:
    """What a coefficient changes."""
    target = model.target or "the response"
    if model.family == "multinomial":
        return "each class's score (two scores differ by the log odds)"
    if model.classes is not None:
        measure = "log odds of" if model.family == "binomial" else "score for"
        return f"the {measure} {target} = {listing(model.classes[1:])}"
    if model.family == "poisson":
        return f"the log of the mean of {target}"
    return f"log({target})" if model.log_target else target


def _outputs(model: "Model") -> tuple[str, list[Any]]:
    """What the rows of `coef` are, and the label of each."""
    if model.classes is not None:
        return "class", model.classes.tolist()
    return "output", model.output_names or [f"y{output}" for output in range(len(model.coef))]


def _facts(model: "Model") -> list[str]:
    lines = [headline(model)]
    if model.classes is not None:
        last = "" if model.coef.ndim == 2 else "; positive coefficients favour the second"
        lines.append(f"classes: {listing(model.classes, 12)}{last}")
    if model.log_target:
        lines.append("fitted to the logarithm of the response; predicts in the original units")
    if model.needs_offset:
        lines.append("fitted with an offset, which prediction needs too")
    settings = dict(model.settings)
    corrected = settings.pop("corrected", None)
    if corrected is not None and model.family == "gaussian":  # no other family has the choice
        settings["estimate"] = "corrected" if corrected else "naive (not corrected)"
    fit = {} if model.inference is None else {k: getattr(model.inference, k) for k in _FIT_FIGURES}
    for facts in (settings, {k: v for k, v in model.statistics.items() if k not in fit}, fit):
        shown = {k: v for k, v in facts.items() if isinstance(v, str | int | float | np.generic)}
        if shown:
            lines.append(", ".join(f"{name} {format_value(v)}" for name, v in shown.items()))
    if model.statistics.get("aliased"):
        lines.append(f"aliased, and so given 0: {listing(model.statistics['aliased'], 12)}")
    if model.encoding is not None:
        lines += model.encoding.notices
    return lines


def _sections(model: "Model", max_rows: int | None) -> list[tuple[str, Table]]:
    """The tables of a summary, each under its heading."""
    if model.inference is not None and model.inference.has_intercept:
        tests = {name: values[:1] for name, values in model.inference.columns().items()}
        sections = [("", Table({"intercept": tests.pop("estimate"), **tests}))]
    elif model.coef.ndim == 1:
        sections = [(f"intercept {format_value(model.intercept)}", Table({}))]
    else:
        heading, labels = _outputs(model)
        sections = [("", Table({heading: labels, "intercept": model.intercept}))]
    table = model.table()
    if "reliable" not in table:
        return [*sections, ("", table)]
    if model.scales is not None:
        ranked = model.importance()
        sections.append((importance_caption(ranked, table, max_rows) if len(table) else "", ranked))
    sound, unreliable = by_reliability(table)
    return [*sections, ("", sound), (f"{UNRELIABLE}:" if len(unreliable) else "", unreliable)]


def summary(model: "Model", max_rows: int | None) -> str:
    parts = ["\n".join(_facts(model))]
    for heading, table in _sections(model, max_rows):
        parts.append(f"{heading}\n{table.to_text(max_rows) if len(table) else ''}".strip("\n"))
    return "\n\n".join(filter(None, parts))


def summary_html(model: "Model") -> str:
    title, *facts = map(html.escape, _facts(model))
    parts = [f"<p>{'<br>'.join([f'<b>{title}</b>', *facts])}</p>"]
    for heading, table in _sections(model, _HTML_ROWS):
        parts.append(f"<p>{html.escape(heading)}</p>" if heading else "")
        parts.append(table.to_html(_HTML_ROWS) if len(table) else "")
    return f"<div>{''.join(parts)}</div>"
