"""`riata fit`: read, choose a model, assess it, and hand over the results."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riata.arrays import Array, Floats
from riata.cli import loading, summary
from riata.cli.arguments import given
from riata.cli.console import Notices, check_outputs, print_json
from riata.cli.held_out import held_out_rows
from riata.cli.loading import Training
from riata.cli.methods import SQUARED_LOSS, STREAMED, choose_model, settle_method
from riata.cli.predict import prediction_columns
from riata.cli.reading import as_labels
from riata.cli.summary import Outcome
from riata.model import Model
from riata.runtime.files import atomic_write
from riata.runtime.threads import Workers
from riata.selection.assessment import dominant_errors, scored_rows, scores, unlogged_scores
from riata.tables.files import write_table


def run(args: Namespace, notices: Notices) -> None:
    settle_method(args)
    outputs = {"--save": args.save, "--report": args.report, "--out-of-fold": args.out_of_fold}
    check_outputs(outputs, loading.input_paths(args))
    kind = {"squared_loss": args.method in SQUARED_LOSS, "can_stream": args.method in STREAMED}
    with loading.training(args, notices, **kind) as training:
        test = held_out_rows(args, training, notices)  # before the fit, so that it fails early
        choice = choose_model(args, training)
        data, settings = training.data, choice.model.settings | {"reading": training.habits}
        model = replace(
            choice.model, settings=settings, log_target=args.log_target, target=args.target
        )
        outcome = Outcome(training.title, replace(choice, model=model), data.n_rows)
        eta = choice.held_out() if choice.held_out else None
        if eta is not None:
            outcome.out_of_fold = scores(model, data.y, eta, data.weights)
            if found := dominant_errors(model, data.y, eta, data.weights):
                names = data.align(_row_names(training, args), "id")
                outcome.dominant = names[found[0]], found[1]
        elif args.out_of_fold:
            raise ValueError("--out-of-fold needs a model chosen by folds of rows held in memory")
        elif training.frame is not None:
            fitted = model.decision_function(data.X, data.offset)
            outcome.in_sample = scores(model, data.y, fitted, data.weights)
        elif args.log_target:
            _score_stream(outcome, data, args)
        if test is not None:
            predicted = model.decision_function(test.X, test.offset)
            outcome.test = {"rows": len(test.y), **scores(model, test.y, predicted, test.weights)}
        notices.add(*(model.encoding.notices if model.encoding else ()))
        if args.save:
            model.save(args.save)
        if args.out_of_fold and eta is not None:
            write_table([_out_of_fold(model, eta, training, args)], args.out_of_fold)
        if args.report:
            _report(outcome, eta, training, args, notices)
    if args.json:
        notices.add(*summary.cautions(outcome))
        notices.to_stderr()
        print_json(summary.as_dict(outcome) | {"notices": notices.lines})
    else:
        written = [f"Wrote {path}." for path in outputs.values() if path]
        print(
            summary.as_text(outcome, notices.lines, args.top),
            *written[:1] and ["", *written],
            sep="\n",
        )


def _score_stream(outcome: Outcome, data: Any, args: Namespace) -> None:
    """One more pass, since the moments of logarithms say nothing of the original units."""
    model, fits = outcome.choice.model, outcome.choice.fold_fits
    with Workers(args.jobs) as workers:
        if fits is None:
            outcome.in_sample = unlogged_scores(model, data.chunks.using(workers))
        else:
            folds = data.dealt(len(fits), **given(args, seed="seed"))
            outcome.out_of_fold = unlogged_scores(model, folds.using(workers), fits)


def _out_of_fold(model: Model, eta: Floats, training: Training, args: Namespace) -> pl.DataFrame:
    """The rows that some fold held out, each with its response and its prediction."""
    assert training.frame is not None
    kept = training.data.kept
    scored = scored_rows(eta)
    rows = (np.arange(len(eta)) if kept is None else np.flatnonzero(kept))[scored]
    labels = pl.Series(args.id or "row", np.asarray(training.labels)[rows].tolist())
    observed = as_labels(training.frame[args.target]).gather(rows).alias("observed")
    return pl.DataFrame([labels, observed, *prediction_columns(model, eta[scored])])


def _report(
    outcome: Outcome, eta: Floats | None, training: Training, args: Namespace, notices: Notices
) -> None:
    from riata.report import fit_report

    choice = outcome.choice
    page = fit_report(
        choice.model,
        training.data,
        title=training.title,
        command=args.argv,
        notices=notices.lines,
        choice=[*summary.sentences(outcome), *summary.cautions(outcome)],
        candidates=summary.candidates(choice),
        search=choice.search,
        held_out=eta,
        row_labels=_row_names(training, args),
    )
    write_page(page, args.report)


def _row_names(training: Training, args: Namespace) -> Array | None:
    """The ids; or row numbers, each with the text of a column left out as an identifier."""
    frame, encoding = training.frame, training.data.encoding
    if args.id is None and frame is not None and encoding is not None:
        for name, reason in encoding.left_out.items():
            if reason == "identifiers" and frame[name].dtype == pl.String:
                numbers = pl.Series(training.labels).cast(pl.String)
                return (numbers + (": " + frame[name]).fill_null("")).to_numpy()
    return training.labels


def write_page(page: str, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(page.encode())
