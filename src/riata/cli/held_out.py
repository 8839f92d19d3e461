"""The test rows of --test or --split-column, coded as the training rows were."""

from argparse import Namespace
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riata.arrays import Array, Floats
from riata.cli import reading
from riata.cli.console import Notices
from riata.cli.loading import Training, check_rows
from riata.cli.reading import Input, as_labels, named, present
from riata.tables.tidy import counted, listing


@dataclass
class HeldOut:
    X: pl.DataFrame
    responses: Array  # as the model's: labels, or numbers after --log-target
    y: Floats  # coded as in `Data`
    weights: Floats | None
    offset: Floats | None


def _read(args: Namespace, training: Training) -> pl.DataFrame:
    data = training.data
    encoding, is_text = data.encoding, data.classes is not None and data.classes.dtype.kind == "U"
    assert encoding is not None
    numeric = [*encoding.numeric, *named(args.weights, args.offset), *[args.target] * (not is_text)]
    text = [*encoding.categorical, *[args.target] * is_text]
    options = reading.typed_options(args, training.habits, numeric, text)
    options = replace(options, columns=[*numeric, *text], verbatim=())  # --id need not be there
    return Input.open(reading.paths_of([args.test]), args, options).read()


def held_out_rows(args: Namespace, training: Training, notices: Notices) -> HeldOut | None:
    frame = _read(args, training) if args.test else training.test
    if frame is None:
        return None
    try:
        check_rows(frame, np.arange(frame.height) + 1, args, ("target", "weights", "offset"))
    except ValueError as error:
        raise ValueError(f"among the test rows, {error}") from None
    scored = frame.filter(present(frame[args.target]))
    if scored.is_empty():
        raise ValueError(f"no test row has a value of {args.target!r}")
    if scored.height < frame.height:
        notices.add(
            f"Left out {counted(frame.height - scored.height, 'test row')} without a response"
        )
    target, classes = scored[args.target], training.data.classes
    if classes is None:
        y = responses = (target.log() if args.log_target else target).to_numpy()
    else:
        responses = as_labels(target).to_numpy()
        marks = responses[:, None] == classes
        if not (known := marks.any(axis=1)).all():
            unknown = listing(dict.fromkeys(responses[~known].tolist()))
            raise ValueError(f"the test rows have classes that the training rows lack: {unknown}")
        y = (marks if training.data.family == "multinomial" else marks[:, 1]).astype(np.float64)
    weights, offset = (scored[c].to_numpy() if c else None for c in (args.weights, args.offset))
    return HeldOut(scored, responses, y, weights, offset)
