"""What `riata fit` says: text for a person, or one object for a program."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.cli.console import paragraph
from riata.cli.methods import Choice
from riata.model import Model
from riata.model.describe import UNRELIABLE, by_reliability, effect_scale, importance_caption
from riata.selection.assessment import in_words
from riata.tables.tidy import Table, counted, format_value, listing

_SUSPICIOUS_R2 = 0.99
_DOMINANT = 0.2  # of the greatest importance
_SETTINGS = ("l1_ratio", "lambda2", "lambda", "fraction", "step", "gamma", "screen")
_METRICS = {"mse": "mean squared error", "mae": "mean absolute error", "auc": "AUC"}
_OLS = {
    "sigma": "residual standard deviation",
    "adjusted_r_squared": "adjusted R²",
    "aic": "AIC",
    "bic": "BIC",
}


@dataclass
class Outcome:
    title: str
    choice: Choice
    n_rows: int
    out_of_fold: dict[str, float] | None = None
    in_sample: dict[str, float] | None = None  # only where there is nothing better
    test: dict[str, float] | None = None
    dominant: tuple[Array, float] | None = None  # rows, and their share of the out-of-fold error


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{label} {text}" for label, text in in_words(figures).items())


def _kind(model: Model) -> str:
    settings, kind = model.settings, model.method.replace("_", " ")
    has_ridge = settings.get("lambda2") or settings.get("l1_ratio", 1) < 1
    if has_ridge and "corrected" in settings and "ridge" not in kind and "naive" not in kind:
        kind += " (corrected)" if settings["corrected"] else " (naive, not corrected)"
    implied = ("l1_ratio", "lambda2") if "lasso" in kind else ("l1_ratio",) * (kind == "ridge")
    settings = {name: value for name, value in settings.items() if name not in implied}
    values = [f"{n} {format_value(settings[n])}" for n in _SETTINGS if settings.get(n) is not None]
    return ", ".join([kind, *values])


def sentences(outcome: Outcome) -> list[str]:
    """What was chosen, and how well it does."""
    choice, model = outcome.choice, outcome.choice.model
    kept = f"keeps {model.size:,} of {counted(model.coef.shape[-1], 'term')}"
    lines = [f"Chosen {choice.how}: {_kind(model)}. It {kept}."]
    if choice.how == "as asked":
        lines = [f"Fitted: {_kind(model)}. It {kept}."]
    if choice.error is not None:
        name = _METRICS.get(str(choice.metric), choice.metric)
        scale = " of the logarithm" if model.log_target else ""
        se = "" if choice.se is None else f" (standard error {format_value(choice.se)})"
        null = (
            ""
            if choice.null_error is None
            else (f", against {format_value(choice.null_error)} for the null model")
        )
        lines.append(
            f"CV {name}{scale}: {format_value(choice.error)}{se}{null}. "
            "It is slightly optimistic, since it also did the tuning."
        )
    units = " (in the original units)" if model.log_target else ""
    if outcome.out_of_fold:
        lines.append(f"Out of fold{units}: {_figures(outcome.out_of_fold)}.")
    if outcome.in_sample:
        lines.append(f"On the rows that it was fitted to{units}: {_figures(outcome.in_sample)}.")
    if model.inference is not None:
        shown = (
            f"{label} {format_value(getattr(model.inference, n))}" for n, label in _OLS.items()
        )
        lines.append(f"Least squares{' (logarithms)' * model.log_target}: {', '.join(shown)}.")
    if outcome.test:
        rows = counted(int(outcome.test["rows"]), "test row")
        lines.append(f"On {rows}{units}: {_figures(outcome.test)}.")
    return lines


def _explained(outcome: Outcome) -> float:
    """The share of the null model's error that is gone, by the best measure at hand."""
    choice, figures = outcome.choice, outcome.out_of_fold or {}
    if "r_squared" in figures:
        return figures["r_squared"]
    if choice.error is not None and choice.null_error and choice.metric in ("mse", "deviance"):
        return 1 - choice.error / choice.null_error
    inference = choice.model.inference
    return 0.0 if inference is None else float(inference.adjusted_r_squared)


def leakage(model: Model, explained: float) -> list[str]:
    if not (explained > _SUSPICIOUS_R2 and model.size):
        return []
    ranked = model.importance()
    dominant = ranked["column"][ranked["importance"] >= _DOMINANT * ranked["importance"][0]]
    return [
        f"Possible leakage: R² is {explained:.4f}, mostly from {listing(dominant)}. If such a "
        "column is made from the target, or is known only afterwards, leave it out with --drop."
    ]


def cautions(outcome: Outcome) -> list[str]:
    lines = leakage(outcome.choice.model, _explained(outcome))
    if outcome.dominant is not None and not lines:  # after a leak, the errors are mere rounding
        rows, share = outcome.dominant
        lines.append(
            f"{share:.0%} of the out-of-fold squared error comes from {counted(len(rows), 'row')} "
            f"({listing(rows)}), so the mean absolute error says more about a typical row."
        )
    if outcome.choice.null_is_plausible:
        lines.append(
            "The null model is within one standard error of the best: there is no clear evidence "
            "that these columns predict the target"
            + (", and those kept may be noise." if outcome.choice.model.size else ".")
        )
    return lines


def candidates(choice: Choice) -> Table | None:
    """Each mixture at its best, if there were several."""
    table, names = choice.candidates, {"mean": f"CV {choice.metric}", "size": "terms"}
    if table is None or len(table) < 2:
        return None
    columns = {names.get(name, name): table[name] for name in table}
    if "chosen" in columns:
        columns["chosen"] = np.where(table["chosen"], "<-", "")
    return Table(columns)


def _marked(terms: Table, simpler: Model | None) -> Table:
    """The terms, with a star on those that the simpler model keeps too."""
    if simpler is None:
        return terms
    keys, fewer = [name for name in ("term", "class") if name in terms], simpler.table()
    also = set(zip(*(fewer[key].tolist() for key in keys), strict=True))
    rows = zip(*(terms[key].tolist() for key in keys), strict=True)
    stars = ["*" if row in also else "" for row in rows]
    return Table({name: terms[name] for name in terms} | {"1-SE": stars})


def _coefficients(choice: Choice, top: int) -> list[str]:
    model = choice.model
    if model.coef.ndim == 1:
        intercept = f"Intercept: {format_value(model.intercept)}"
        if model.inference is not None:
            intercept += f" (standard error {format_value(model.inference.intercept_std_error)})"
    else:
        intercept = Table({"class": model.classes, "intercept": model.intercept}).to_text(top)
    if not model.size:
        return ["No column is kept.", intercept]
    kept = _marked(model.table(), choice.simpler)
    terms, rare = by_reliability(kept)
    parts, ranked, shown = [], model.importance(), max(top // 2, 1)
    if len(ranked) < len(kept):
        heading = paragraph(importance_caption(ranked, kept, shown))
        parts.append(f"{heading}\n{ranked.to_text(shown)}")
    heading = paragraph(
        f"Effects on {effect_scale(model)}, for one unit and for one standard deviation; "
        "most important first."
    )
    if choice.simpler is not None:
        size = counted(choice.simpler.size, "term")
        marks = f"* marks those that the 1-SE model ({size}; --rule 1se) keeps too."
        heading += "\n" + paragraph(marks)
    parts.append(f"{heading}\n{terms.to_text(top)}" if len(terms) else heading)
    if len(rare):
        parts.append(f"{UNRELIABLE}:\n{rare.to_text(max(top // 4, 1))}")
    hidden = len(terms) > top or len(rare) > max(top // 4, 1)
    return [*parts, intercept, *["--top N or --json shows more."] * hidden]


def heading(title: str, model: Model, n_rows: int, notices: list[str]) -> str:
    """The table's size, and what was done to it."""
    terms = model.coef.shape[-1]
    columns = terms if model.encoding is None else len(model.encoding.columns)
    size = f"{counted(n_rows, 'row')}, {counted(columns, 'column')}"
    size += f" encoded as {terms:,} terms" if terms != columns else ""
    return "\n".join([paragraph(f"{title}: {size}"), *(paragraph(n, "  - ") for n in notices)])


def as_text(outcome: Outcome, notices: list[str], top: int) -> str:
    choice, table = outcome.choice, candidates(outcome.choice)
    parts = [heading(outcome.title, choice.model, outcome.n_rows, notices)]
    if table is not None:
        tied = (
            "chosen" in table
            and choice.metric != "auc"
            and (table["chosen"][table[f"CV {choice.metric}"].argmin()] == "")
        )
        why = "\nOf the mixtures within one standard error of the best, the most lasso-like wins."
        parts.append(table.to_text() + why * tied)
    parts.append("\n".join(map(paragraph, sentences(outcome))))
    parts += [paragraph(caution, "! ") for caution in cautions(outcome)]
    return "\n\n".join([*parts, *_coefficients(choice, top)])


def as_dict(outcome: Outcome) -> dict[str, Any]:
    choice, model = outcome.choice, outcome.choice.model

    def by_class(values: list[Any]) -> Any:
        if model.coef.ndim == 1 or model.classes is None:
            return values[0]
        return dict(zip(model.classes.tolist(), values, strict=True))

    names, ranked = model.feature_names, model.importance()
    cv = {
        name: getattr(choice, name)
        for name in ("metric", "error", "se", "null_error", "null_is_plausible")
    }
    optional = {
        "classes": model.classes,
        "cv": None if choice.error is None else cv,
        "candidates": None if choice.candidates is None else choice.candidates.rows(),
        "kept_by_1se": choice.simpler and list(dict.fromkeys(choice.simpler.table()["term"])),
        "out_of_fold": outcome.out_of_fold,
        "in_sample": outcome.in_sample,
        "test": outcome.test,
    }
    return {
        "intercept": by_class(np.atleast_1d(model.intercept).tolist()),
        "coefficients": by_class(
            [dict(zip(names, row, strict=True)) for row in np.atleast_2d(model.coef).tolist()]
        ),
        **{name: getattr(model, name) for name in ("target", "method", "family", "log_target")},
        "settings": {name: value for name, value in model.settings.items() if name != "reading"},
        "statistics": model.statistics,
        "terms": model.table().rows(),
        "importance": dict(zip(ranked["column"], ranked["importance"], strict=True)),
        **{name: value for name, value in optional.items() if value is not None},
    }
