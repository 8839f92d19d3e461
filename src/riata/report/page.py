"""The pieces of a page. Text becomes `Html` only here, and only by being escaped."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib import resources
from typing import NewType

from matplotlib import rc_context
from matplotlib.figure import Figure

from riata import __version__
from riata.tables.tidy import Table

Html = NewType("Html", str)

_OPEN_ROWS = 25
_FOLDED_ROWS = 2000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Labels stay text, so that the browser finds a font for any script. The salt fixes the ids.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "riata", "text.usetex": False}


def text(tag: str, words: str) -> Html:
    return Html(f"<{tag}>{escape(words)}</{tag}>")


def bullets(lines: Iterable[str]) -> Html:
    items = "".join(text("li", line) for line in lines)
    return Html(f"<ul>{items}</ul>" if items else "")


def table(rows: Table) -> Html:
    """The first rows, with the rest folded away under them."""
    shown = len(rows) if len(rows) < 1.5 * _OPEN_ROWS else _OPEN_ROWS
    markup = f'<div class="table">{rows.take(slice(shown)).to_html()}</div>'
    if len(rest := rows.take(slice(shown, None))):
        folded = f'<div class="table">{rest.to_html(_FOLDED_ROWS)}</div>'
        markup += f"<details><summary>{len(rest):,} more</summary>{folded}</details>"
    return Html(markup)


def picture(draw: Callable[..., object], caption: str, height: float = 4.2) -> Html:
    """What `draw` puts on its `ax`, as an embedded image."""
    image = io.BytesIO()
    with rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(6.2, height), layout="constrained")
        draw(ax=figure.add_subplot())
        figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    tag = f'<img alt="{escape(caption.partition(".")[0])}" src="{source}">'
    return Html(f"<figure>{tag}{text('figcaption', caption)}</figure>")


def side_by_side(*columns: Sequence[Html]) -> Html:
    cells = "".join(f"<div>{''.join(column)}</div>" for column in columns if column)
    return Html(f'<div class="row">{cells}</div>' if cells else "")


def document(title: str, figures: Mapping[str, str], sections: Mapping[str, list[Html]]) -> str:
    """The whole page: `figures` under the title, then each section that has something in it."""
    filled = {heading: parts for heading, parts in sections.items() if any(parts)}
    links = "".join(f'<a href="#s{k}">{escape(heading)}</a>' for k, heading in enumerate(filled))
    tiles = "".join(f"<div>{text('dt', k)}{text('dd', v)}</div>" for k, v in figures.items())
    body = "\n".join(
        f'<section id="s{k}">{text("h2", heading)}{"".join(parts)}</section>'
        for k, (heading, parts) in enumerate(filled.items())
    )
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
{text("title", title)}
<style>{resources.files("riata.report").joinpath("style.css").read_text("utf-8")}</style>
</head>
<body><main>
<header>{text("h1", title)}<nav>{links}</nav><dl>{tiles}</dl></header>
{body}
<footer>Made by riata {__version__}.</footer>
</main></body>
</html>
"""
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode
