"""`riata compare`: every method, tuned on training rows and scored on the same held-out rows."""

from argparse import Namespace
from typing import Any

import numpy as np

import riata
from riata.cli import loading, summary
from riata.cli.arguments import compared_method, given
from riata.cli.console import Notices, check_outputs, print_json
from riata.cli.fit import write_page
from riata.cli.held_out import held_out_rows
from riata.selection.assessment import spread


def _fixed(flag: str, items: list[str]) -> float | dict[str, float] | None:
    """One number for every method, or METHOD=NUMBER for some."""
    try:
        if len(items) == 1 and "=" not in items[0]:
            return float(items[0])
        pairs = (item.split("=") for item in items)
        return {compared_method(method): float(value) for method, value in pairs} or None
    except ValueError:
        raise ValueError(
            f"{flag} takes a number or METHOD=NUMBER pairs, not {','.join(items)}"
        ) from None


def run(args: Namespace, notices: Notices) -> None:
    check_outputs({"--report": args.report}, loading.input_paths(args))
    options: dict[str, Any] = given(args, cv="cv", repeats="repeats")
    if options and (args.test or args.split_column):
        raise ValueError("--cv and --repeats make outer folds, which test rows replace")
    options |= given(
        args, metric="metric", size="size", screen="screen", seed="seed", n_jobs="jobs"
    )
    options |= {name: _fixed(f"--{name}", getattr(args, name)) for name in ("lambda2", "fraction")}
    options["methods"] = args.methods or None
    options["log_target"] = args.log_target
    with loading.training(args, notices, squared_loss=True) as training:
        if (test := held_out_rows(args, training, notices)) is not None:
            options["test"] = (
                test.X,
                test.responses,
                *([] if test.weights is None else [test.weights]),
            )
        options["classify"] = training.data.classes is not None
        comparison = riata.compare(training.data, groups=training.column(args.groups), **options)
    best = comparison.models[comparison.best]
    notices.add(*(best.encoding.notices if best.encoding else ()))
    if args.log_target:
        notices.add(f"Methods are tuned on log({args.target}); errors are in the original units")
    if comparison.metric == "mse" and best.classes is None:
        y = np.exp(training.data.y) if args.log_target else training.data.y
        null_error = spread(y, training.data.weights)
        notices.add(*summary.leakage(best, 1 - comparison.table()["error"].min() / null_error))
    if args.report:
        from riata.report import comparison_report

        page = comparison_report(
            comparison,
            training.data,
            title=training.title,
            command=args.argv,
            notices=notices.lines,
        )
        write_page(page, args.report)
    if args.json:
        notices.to_stderr()
        print_json(comparison.to_dict() | {"notices": notices.lines})
    else:
        print(
            summary.heading(training.title, best, training.data.n_rows, notices.lines),
            comparison,
            sep="\n\n",
        )
        if args.report:
            print(f"\nWrote {args.report}.")
