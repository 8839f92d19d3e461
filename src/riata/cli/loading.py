"""The training rows as `Data`: each column in the role that the flags give it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riata.arrays import Array, Bools
from riata.cli import reading
from riata.cli.arguments import flag
from riata.cli.console import Notices
from riata.cli.reading import Input, as_labels, named, present, without_gaps
from riata.cli.streaming import first_values, should_stream, streamed_data
from riata.methods.data import Data, prepare
from riata.tables.files import ReadOptions, TableFiles
from riata.tables.files.names import require_columns
from riata.tables.tidy import counted, listing

_ROLES = ("target", "weights", "offset", "groups", "time", "split_column", "id")
_TRAIN, _TEST = ("train", "training", "treino"), ("test", "testing", "holdout", "teste")
_MOST_INFERRED_CLASSES = 100


@dataclass
class Training:
    data: Data
    title: str
    habits: dict[str, Any]
    frame: pl.DataFrame | None = None  # the training rows as read, unless they are streamed
    labels: Array | None = None  # names those rows
    test: pl.DataFrame | None = None  # the rows that --split-column holds out

    def column(self, name: str | None) -> Array | None:
        return None if name is None or self.frame is None else self.frame[name].to_numpy()


def input_paths(args: Namespace) -> list[Path | None]:
    return [*reading.paths_of([*args.data, *named(args.test)]), args.samples]


@contextmanager
def training(
    args: Namespace, notices: Notices, *, squared_loss: bool, can_stream: bool = False
) -> Iterator[Training]:
    """The data, in memory or streamed. `squared_loss` says that the method has no other family."""
    source = None
    if args.example:
        args.target = args.target or "progression"
    _check_roles(args)
    if args.drop:
        notices.add(f"Left out, as asked: {listing(args.drop, 10)}")
    if args.weights:
        notices.add(f"Rows are weighted by {args.weights!r}")
    if args.offset:
        notices.add(f"{args.offset!r} is an offset, with its coefficient fixed at 1")
    if not args.example:
        source = Input.open(reading.paths_of(args.data), args, _options(args))
    if source and should_stream(source.files, args, can_stream):
        with _streamed(source.files, args, notices, squared_loss) as data:
            yield Training(data, _title(args), reading.habits(args, source.files))
        return
    frame = source.read() if source else _example(args)
    labels = frame[args.id].to_numpy() if args.id is not None else np.arange(1, frame.height + 1)
    test = None
    if args.split_column:
        train = _training_rows(frame[args.split_column], notices)
        frame, test, labels = frame.filter(train), frame.filter(~train), labels[train]
    data = _prepared(frame, labels, args, notices, squared_loss)
    if source and source.samples and data.encoding:
        used = set(data.encoding.columns)
        if from_sheet := [name for name in source.samples.names if name in used]:
            notices.add(f"Predictors from the sample sheet (see --drop): {listing(from_sheet, 10)}")
    habits = reading.habits(args, source.files if source else None)
    yield Training(data, _title(args), habits, frame, labels, test)


def _title(args: Namespace) -> str:
    return f"{args.target} in {args.example or ', '.join(Path(d).name for d in args.data[:3])}"


def _check_roles(args: Namespace) -> None:
    used = dict.fromkeys(args.drop, "drop")
    for role in _ROLES:
        name = getattr(args, role)
        if name in used and {used[name], role} != {"groups", "id"}:
            if used[name] != "drop" or role == "target":
                raise ValueError(f"{name!r} is given to both {flag(used[name])} and {flag(role)}")
            args.drop = [other for other in args.drop if other != name]  # no predictor anyway
        elif name is not None:
            used[name] = role
    if both := set(args.categorical) & set(args.numeric):
        raise ValueError(f"{listing(both)} is given to both --categorical and --numeric")
    if args.log_target and args.family not in (None, "gaussian"):
        raise ValueError(f"--log-target is for the gaussian family, not {args.family}")


def _options(args: Namespace) -> ReadOptions:
    must_count = args.log_target or args.family == "poisson"
    return replace(
        reading.read_options(args),
        required=[args.target, *args.force],
        drop=args.drop,
        categorical=[*args.categorical, *named(args.groups, args.split_column)],
        numeric=named(args.weights, args.offset, args.target if must_count else None),
        ordered=named(args.time),
        progress=None,
    )


def _example(args: Namespace) -> pl.DataFrame:
    """Efron et al.'s 442 patients in their original units, from scikit-learn's copy."""
    package = find_spec("sklearn")  # importing it would take longer than the fit
    if package is None or package.origin is None:
        raise ImportError("--example needs scikit-learn, which holds its table")
    folder = Path(package.origin).parent / "datasets" / "data"
    X, y = (np.loadtxt(folder / f"diabetes_{part}.csv.gz") for part in ("data_raw", "target"))
    names = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6", "progression"]
    require_columns(names, _options(args).named)
    return pl.DataFrame(np.column_stack([X, y]), names, orient="row").drop(args.drop)


def _streamed(files: TableFiles, args: Namespace, notices: Notices, squared_loss: bool) -> Any:
    notices.add("The rows are read in batches, not held in memory")
    values = first_values(files, args.target)
    family, two_classes = _family(values, args, notices, squared_loss, whole=False)
    _check_offset(args, family)
    roles = {name: getattr(args, name) for name in ("target", "weights", "offset", "log_target")}
    return streamed_data(
        files,
        family=family,
        two_classes=two_classes,
        categorical=args.categorical,
        drop=_no_predictors(args),
        scheduler=args.scheduler,
        **roles,
    )


def _training_rows(marks: pl.Series, notices: Notices) -> Bools:
    yes, no = ("1", "true", "t", "yes"), ("0", "false", "f", "no")
    if any(word in marks.name.lower() for word in ("test", "hold", "valid")):
        yes, no = no, yes
    words = marks.cast(pl.String).str.to_lowercase().fill_null("")
    train, test = words.is_in([*_TRAIN, *yes]), words.is_in([*_TEST, *no])
    if not (train | test).all() or train.all() or test.all():
        raise ValueError(
            f"--split-column {marks.name} must mark every row as train or test (or true or false, "
            f"1 or 0), and some of each; it holds {listing(words.unique().sort())}"
        )
    notices.add(
        f"Held out for testing: the {counted(int(test.sum()), 'row')} where {marks.name!r} is "
        f"{listing(marks.filter(test).unique().sort())}"
    )
    return train.to_numpy()


def _family(
    y: pl.Series, args: Namespace, notices: Notices, squared_loss: bool, whole: bool = True
) -> tuple[str, bool]:
    """The family, and whether it is squared loss on two classes."""
    values, is_number = without_gaps(y).unique().sort(), y.dtype.is_numeric()
    if y.dtype.is_temporal() or len(values) < 2:
        held = (
            "dates" if len(values) > 1 else f"only {listing(values)}" if len(values) else "nothing"
        )
        raise ValueError(f"the target {y.name!r} holds {held}, so there is nothing to predict")
    if squared_loss and args.family not in (None, "gaussian"):
        raise ValueError(f"this method fits squared loss only, not --family {args.family}")
    if args.family not in (None, "gaussian"):
        return args.family, False
    categorical = not is_number or args.target in args.categorical
    if not categorical and (args.family or args.log_target or len(values) > 2):
        return "gaussian", False
    found = f"{len(values):,} values" if whole or len(values) == 2 else "several values"
    found = f"The target {y.name!r} has {found} ({listing(as_labels(values), 12)})"
    if len(values) == 2 and (squared_loss or args.family):
        notices.add(f"{found}: two classes, fitted as 0 and 1 by squared loss and cut at 0.5")
        return "gaussian", True
    if squared_loss or args.family:
        raise ValueError(f"{found}, which need riata fit --family multinomial --method lasso")
    if len(values) > _MOST_INFERRED_CLASSES or (whole and len(values) > max(y.count() / 2, 2)):
        raise ValueError(
            f"{found}, too many to be taken for classes. If they are numbers, use --numeric "
            f"{y.name}; if they are classes, --family multinomial"
        )
    family = "binomial" if len(values) == 2 else "multinomial"
    notices.add(f"{found}, so they are classes and the family is {family} (--family changes that)")
    return family, False


def _check_offset(args: Namespace, family: str) -> None:
    if args.offset and family == "multinomial":
        raise ValueError("--offset has no effect on several classes: it would shift them all alike")


def check_rows(frame: pl.DataFrame, labels: Array, args: Namespace, roles: tuple[str, ...]) -> None:
    """Name, as the user would, the first row with a response whose weight or the like is unfit."""
    has_response = present(frame[args.target])
    for role in roles:
        if (name := getattr(args, role)) is None:
            continue
        values, need = frame[name], "a finite value"
        fit = values.is_finite() if values.dtype.is_float() else values.is_not_null()
        if role == "weights" or (role == "target" and args.family == "poisson"):
            fit, need = fit & (values >= 0), "a number that is not negative"
        elif role == "target" and args.log_target:
            role, fit, need = "log_target", fit & (values > 0), "a number above 0"
        if (unfit := has_response & ~fit.fill_null(False)).any():
            row = int(unfit.arg_true()[0])
            held = "nothing" if values[row] is None else f"{values[row]:g}"
            raise ValueError(
                f"{flag(role)} needs {need} in every row, but {name!r} holds {held} in data row "
                f"{labels[row]}"
            )


def _no_predictors(args: Namespace) -> list[str]:
    return list(dict.fromkeys(named(args.groups, args.time, args.split_column, args.id)))


def _prepared(
    frame: pl.DataFrame, labels: Array, args: Namespace, notices: Notices, squared_loss: bool
) -> Data:
    y = frame[args.target]
    family, two_classes = _family(y, args, notices, squared_loss)
    _check_offset(args, family)
    check_rows(frame, labels, args, ("target", "weights", "offset", "groups", "time"))
    if args.time and frame[args.time].dtype == pl.String:
        raise ValueError(
            f"--time needs numbers or dates, not {listing(without_gaps(frame[args.time]), 1)}"
        )
    if args.log_target:
        y = y.log()
    elif two_classes or family in ("binomial", "multinomial"):
        y = as_labels(y)
    roles = {args.target, *named(args.weights, args.offset), *_no_predictors(args)}
    X = frame[[name for name in frame.columns if name not in roles]]
    if not X.width:
        raise ValueError(f"there is no column to predict {args.target!r} from")
    return prepare(
        X,
        y,
        family=family,
        two_classes=two_classes,
        sample_weight=frame[args.weights] if args.weights else None,
        offset=frame[args.offset] if args.offset else None,
        categorical=[name for name in args.categorical if name not in roles],
        numeric=[name for name in args.numeric if name not in roles],
        n_jobs=args.jobs,
    )
