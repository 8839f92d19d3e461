"""The commands and their flags. Nothing heavy is imported here, so that --help is instant."""

import argparse
import difflib
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from riata import __version__
from riata.cli.console import say

METHODS = (
    *("elastic-net", "corrected-enet", "lasso", "ridge", "ols"),
    *("subset", "stepwise", "lars", "relaxed", "adaptive"),
)
_ALIASES = {
    **dict.fromkeys(("elasticnet", "naive-enet"), "elastic-net"),
    "enet": "corrected-enet",  # as in Zou and Hastie's paper, and in compare's table
    **{"best-subset": "subset", "forward": "stepwise", "forward-stepwise": "stepwise"},
    **{"lars-en": "lars", "least-squares": "ols", "relaxed-lasso": "relaxed"},
    "adaptive-lasso": "adaptive",
}
_EXAMPLES = """examples:
  riata fit --example diabetes
  riata fit houses.csv --target price --save model.json --report report.html
  riata predict model.json new.csv --output predictions.csv
  riata compare houses.csv --target price"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def _text(value: str) -> str:
    """An argument as typed, even under an ASCII locale."""
    return value.encode(errors="surrogateescape").decode(errors="replace")


def _path(value: str) -> Path:
    return Path(os.path.expanduser(value))


def _method(value: str) -> str:
    name = value.lower().replace("_", "-").replace(" ", "-")
    return _ALIASES.get(name, name)


def compared_method(value: str) -> str:
    """The name in `riata.compare` of what --method would take `value` for."""
    name = _method(value)
    return {"elastic-net": "naive_enet", "corrected-enet": "enet"}.get(name, name)


def _delimiter(value: str) -> str:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value)
    if len(value) != 1:
        raise argparse.ArgumentTypeError(f"must be one character, tab or space, not {value!r}")
    return value


def _number(least: float, most: float = math.inf, kind: type = float) -> Callable[[str], Any]:
    def parse(value: str) -> Any:
        try:
            if least <= (number := kind(value)) <= most and math.isfinite(number):
                return number
        except (ValueError, OverflowError):
            pass
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        noun = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(f"must be a {noun} {span}, not {value!r}")

    return parse


def _folds(value: str) -> int | str:
    return value if value == "alo" else int(_number(2, kind=int)(value))


def _add_list(group: Any, flag: str, item: Callable[[str], Any], metavar: str, help: str) -> None:
    """A flag that takes `a b`, `a,b`, or is repeated. `Weight, kg` and `a\\,b` are one name."""

    class Extend(argparse.Action):
        def __call__(self, parser: Any, args: Any, values: Any, option: Any = None) -> None:
            parts = [part for value in values for part in re.split(r"(?<!\\),(?! )", value)]
            try:
                items = [item(part.replace("\\,", ",")) for part in parts]
            except argparse.ArgumentTypeError as error:
                raise argparse.ArgumentError(self, str(error)) from None
            setattr(args, self.dest, [*getattr(args, self.dest), *items])

    group.add_argument(flag, nargs="+", action=Extend, default=[], metavar=metavar, help=help)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (seldom needed)")
    add = group.add_argument
    add("--transpose", action="store_true", help="variables (genes) are rows, samples are columns")
    add("--samples", type=_path, metavar="FILE", help="a sample sheet to join by --id")
    add("--sheet", type=_text, metavar="NAME", help="the worksheet (default: the first that fits)")
    add("--skip-rows", type=_number(0, kind=int), metavar="N", help="lines above the header")
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="such as ';', tab or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--date-order", choices=("dmy", "mdy"), help="how to read 01/02/2024")
    _add_list(group, "--missing", _text, "WORD", "further spellings of missing, such as -999")
    _add_list(group, "--not-missing", _text, "WORD", "usual spellings that are values, such as NA")
    _add_list(group, "--numeric", _text, "COLUMN", "read as numbers, with any word as missing")


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="*",
        metavar="DATA",
        help="CSV, TSV, .gz, xlsx or Parquet: files, a glob or a folder",
    )
    parser.add_argument(
        "--example", choices=["diabetes"], help="a built-in table, in place of DATA"
    )
    group = parser.add_argument_group("columns")

    def column(flag: str, help: str) -> None:
        group.add_argument(flag, type=_text, metavar="COLUMN", help=help)

    column("--target", "the response")
    group.add_argument(
        "--log-target", action="store_true", help="fit its logarithm; predict in the original units"
    )
    _add_list(group, "--drop", _text, "COLUMN", "leave these out")
    _add_list(group, "--categorical", _text, "COLUMN", "treat these as categories")
    column("--id", "names the rows, and is no predictor")
    column("--weights", "a weight for each row")
    if parser.prog.endswith("fit"):
        column("--offset", "added to the linear predictor (for counts, log exposure)")
        column("--time", "folds train only on rows earlier than those they test")
    column("--groups", "rows with the same value stay in the same fold")
    column("--split-column", "marks each row train (or true, or 1) or test (false, 0)")
    group.add_argument("--test", metavar="FILE", help="held-out rows to score")


def _add_running(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("--report", type=_path, metavar="FILE", help="write a self-contained HTML page")
    add("--json", action="store_true", help="print one JSON object; notices go to standard error")
    parser.add_argument("--seed", type=_number(0, kind=int), metavar="N", help="changes the folds")
    parser.add_argument(
        "--jobs", type=_number(1, kind=int), metavar="N", help="threads (default: all cores)"
    )
    return group


def _add_screen(group: Any) -> None:
    purpose = "first keep the top K columns, in each fold"
    group.add_argument("--screen", type=_number(1, kind=int), metavar="K", help=purpose)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_training(parser)
    group, whole = parser.add_argument_group("the model"), _number(0, kind=int)
    add = group.add_argument
    add(
        "--method",
        type=_method,
        choices=METHODS,
        metavar="NAME",
        help=", ".join(METHODS) + " (default: the first)",
    )
    add(
        "--family",
        choices=("gaussian", "binomial", "multinomial", "poisson"),
        metavar="NAME",
        help="gaussian, binomial, multinomial or poisson (default: inferred from the target)",
    )
    _add_list(group, "--l1-ratio", _number(0, 1), "A", "mixtures to try (default: 1,0.5,0.1)")
    _add_list(group, "--lambda2", _number(0), "C", "ridge penalties to try, as Zou and Hastie's")
    add("--lambda", type=_number(0), metavar="L", help="fit at this penalty, without tuning")
    add("--fraction", type=_number(0, 1), metavar="S", help="stop at this share of the L1 norm")
    add("--step", type=whole, metavar="N", help="stop after N steps of LARS-EN")
    add("--size", type=whole, metavar="N", help="the subset of exactly N columns")
    add(
        "--corrected",
        action=argparse.BooleanOptionalAction,
        help="undo the elastic net's double shrinkage",
    )
    _add_screen(group)
    _add_list(group, "--force", _text, "COLUMN", "always keep these, unpenalised")
    add("--time-limit", type=_number(0), metavar="SECONDS", help="for the best-subset search")
    add = parser.add_argument_group("choosing").add_argument
    add(
        "--cv",
        type=_folds,
        metavar="K",
        help="folds (default: 10), or alo: approximate leave-one-out",
    )
    add(
        "--rule",
        choices=("min", "1se"),
        help="least error (default), or simplest within one standard error",
    )
    add("--max-features", type=whole, metavar="N", help="keep at most N terms")
    add(
        "--metric",
        choices=("deviance", "mse", "mae", "misclassification", "auc"),
        metavar="NAME",
        help="deviance (default), mse, mae, misclassification or auc",
    )
    add(
        "--criterion",
        type=str.lower,
        choices=("aic", "bic", "ebic", "cp", "gcv"),
        help="choose without folds",
    )
    add = _add_running(parser).add_argument
    add("--save", type=_path, metavar="FILE", help="write the model, as JSON")
    add("--out-of-fold", type=_path, metavar="FILE", help="write each row's held-out prediction")
    add(
        "--top",
        type=_number(1, kind=int),
        default=30,
        metavar="N",
        help="terms to print (default: 30)",
    )
    add = parser.add_argument_group("data larger than memory").add_argument
    add(
        "--stream",
        action=argparse.BooleanOptionalAction,
        help="read in batches (default: if large)",
    )
    add("--scheduler", metavar="ADDRESS", help="use this running Dask cluster")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path, metavar="MODEL", help="a file from fit --save")
    add("data", nargs="+", metavar="DATA", help="rows to predict; columns are matched by name")
    add("--output", "-o", type=_path, metavar="FILE", help="write CSV here, not to standard output")
    add("--id", type=_text, metavar="COLUMN", help="copy this column to the output")
    add(
        "--offset",
        type=_text,
        metavar="COLUMN",
        help="the offset (default: the column used in the fit)",
    )
    add("--interval", type=_number(0, 1), metavar="LEVEL", help="after ols, add prediction limits")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    _add_training(parser)
    group = parser.add_argument_group("the comparison")
    add = group.add_argument
    _add_list(
        group,
        "--methods",
        compared_method,
        "NAME",
        "among ols, subset, ridge, lasso, naive_enet (or elastic-net), enet (or corrected-enet)",
    )
    add("--family", choices=["gaussian"], help="treat a two-valued target as numbers, not classes")
    add(
        "--cv",
        type=_number(2, kind=int),
        metavar="K",
        help="outer folds, without test rows (default: 5)",
    )
    add("--metric", choices=("mse", "mae", "misclassification"), help="the error to compare")
    add("--size", type=_number(0, kind=int), metavar="N", help="fix the best subset's size")
    add("--repeats", type=_number(1, kind=int), metavar="N", help="repeat the outer folds")
    _add_list(group, "--lambda2", str, "C", "fix it: a number, or by method as ridge=1,enet=1000")
    _add_list(group, "--fraction", str, "S", "fix it: a number, or as lasso=0.39,enet=0.26")
    _add_screen(group)
    _add_running(parser)
    parser.set_defaults(offset=None, time=None, stream=False, scheduler=None, force=[])


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="riata",
        description="Exact, fast penalised regression, straight from a table.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"riata {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, add_flags, summary, usage in (
        ("fit", _add_fit, "fit and tune a model", "DATA --target COLUMN"),
        ("predict", _add_predict, "predict new rows from a saved model", "MODEL DATA"),
        ("compare", _add_compare, "find which method suits a table", "DATA --target COLUMN"),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            usage=f"%(prog)s {usage} [options]",
        )
        add_flags(command)
        _add_reading(command)
    args, unknown = parser.parse_known_args(argv)
    if args.command is None:
        parser.error("give a command: fit, predict or compare")
    command = commands.choices[args.command]
    if unknown:
        flags = re.findall(r"--[\w-]+", command.format_help())
        near = difflib.get_close_matches(unknown[0], flags, 1)
        command.error(
            f"unknown argument {unknown[0]}" + "".join(f"; did you mean {f}?" for f in near)
        )
    if args.samples and args.id is None:
        command.error("--samples needs --id COLUMN, the sheet's column of sample names")
    if args.transpose and args.id is None:
        args.id = "sample"  # the header's names are never a predictor
    if args.command != "predict":
        _check_training(command, args)
    args.argv = ["riata", *map(_text, argv)]
    return args


def _check_training(command: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if bool(args.data) == bool(args.example):
        command.error("give either a DATA file, before the flags, or --example diabetes")
    if args.data and args.target is None:
        command.error("give --target COLUMN, the column to predict")
    for first, second in (("test", "split_column"), ("time", "groups")):
        if getattr(args, first) and getattr(args, second):
            command.error(f"give {flag(first)} or {flag(second)}, not both")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(args: argparse.Namespace, **names: str) -> dict[str, Any]:
    """Keyword arguments from the flags that were used, so that defaults stay the library's."""
    values = {keyword: getattr(args, name) for keyword, name in names.items()}
    return {keyword: value for keyword, value in values.items() if value not in (None, [])}
