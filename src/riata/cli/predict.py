"""`riata predict`: a row of output for each row of input, in order."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from riata.arrays import Floats
from riata.cli import reading
from riata.cli.console import Notices, check_outputs
from riata.cli.reading import Input, as_labels, named
from riata.errors import DataWarning
from riata.model import Model, load
from riata.model.links import probabilities
from riata.tables.files import write_table
from riata.tables.tidy import counted, listing


def run(args: Namespace, notices: Notices) -> None:
    paths = reading.paths_of(args.data)
    args.output = None if str(args.output) == "-" else args.output
    check_outputs({"--output": args.output}, [*paths, args.model, args.samples])
    if args.model.suffix != ".json" and paths[-1].suffix == ".json":
        raise ValueError(f"give the model first, then the data: riata predict {paths[-1]} DATA")
    model = load(args.model)
    if args.interval is not None and model.inference is None:
        raise ValueError("--interval needs a model fitted with --method ols")
    habits, encoding = model.settings.get("reading", {}), model.encoding
    args.offset = args.offset or habits.get("offset")
    if model.needs_offset != (args.offset is not None):
        if model.needs_offset:
            raise ValueError("this model was fitted with an offset: give --offset COLUMN")
        raise ValueError("this model was fitted without an offset, so --offset has no meaning")
    numeric = [*(encoding.numeric if encoding else model.feature_names), *named(args.offset)]
    options = reading.typed_options(args, habits, numeric, encoding.categorical if encoding else [])
    if not model.has_names:
        notices.add("The model has no column names, so columns are taken in the file's order")
        options = replace(options, columns=None, numeric=named(args.offset))
    source = Input.open(paths, args, replace(options, keep_empty_rows=True))
    write_table(_predictions(model, source, args, notices), args.output)
    notices.to_stderr()


def _predictions(
    model: Model, source: Input, args: Namespace, notices: Notices
) -> Iterator[pl.DataFrame]:
    done, far_count, far_rows, far_columns = 0, 0, list[int](), dict[str, None]()
    unseen = ""
    for frame in source.frames():
        X = reading.with_stored_levels(frame, model, source.files.options)
        if not model.has_names:
            X = X.drop(named(args.id, args.offset))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            offset = frame[args.offset] if args.offset else None
            columns = prediction_columns(model, model.decision_function(X, offset))
            if args.interval is not None:
                limits = model.predict_interval(X, offset, level=args.interval).T
                columns += map(pl.Series, ("lower", "upper"), limits)
        if caught and not unseen:  # one warning, however many batches there are
            unseen, span = str(caught[0].message), f"rows {done + 1:,} to {done + frame.height:,}"
        if model.encoding is not None:
            far, names = model.encoding.far_outside(X)
            far_count, far_columns = far_count + int(far.sum()), far_columns | dict.fromkeys(names)
            far_rows += (done + 1 + np.flatnonzero(far))[: 5 - len(far_rows)].tolist()
        if args.id is not None:
            taken = any(column.name == args.id for column in columns)
            columns.insert(
                0, as_labels(frame[args.id]).alias(f"{args.id} (input)" if taken else args.id)
            )
        done += frame.height
        yield pl.DataFrame(columns)
    if unseen:
        notices.add(unseen if span == f"rows 1 to {done:,}" else f"{unseen} (counted in {span})")
    if far_count:
        notices.add(
            f"Far outside the training range in {listing(far_columns)}, so predicted by "
            f"extrapolation: {counted(far_count, 'row')} (data row {listing(far_rows)}"
            f"{' ...' * (far_count > len(far_rows))})"
        )


def prediction_columns(model: Model, eta: Floats) -> list[pl.Series]:
    """The prediction for each linear predictor, and the probability of each class."""
    predicted = model.from_linear(eta)
    if predicted.ndim == 2:
        names = model.output_names or range(1, predicted.shape[1] + 1)
        return [pl.Series(f"prediction_{n}", v) for n, v in zip(names, predicted.T, strict=True)]
    columns = [pl.Series("prediction", predicted)]
    if model.classes is not None and model.family != "gaussian":
        pairs = zip(model.classes.tolist(), probabilities(model.family, eta).T, strict=True)
        columns += [pl.Series(f"probability_{label}", values) for label, values in pairs]
    return columns
