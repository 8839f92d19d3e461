"""The model file: plain JSON, described in docs/model-file.md."""

import json
import math
import os
from typing import Any

import numpy as np

import riata
from riata.model.fitted import Model
from riata.runtime.files import atomic_write
from riata.tables.inputs import finite_numbers

KIND = "riata-model"
FORMAT = 1
LARGEST_FILE = 1 << 30  # bytes

# Fields that JSON holds as they are, with the types that they may have.
_PLAIN_FIELDS: dict[str, Any] = {
    "family": str,
    "method": str,
    "target": str | None,
    "log_target": bool,
    "needs_offset": bool,
    "settings": dict,
    "statistics": dict,
}
_NUMERIC_FIELDS = ("intercept", "coef", "means", "scales")
_NOT_FINITE = "$float"  # JSON has no NaN or infinity: they are written {"$float": "inf"}


def save(model: Model, path: str | os.PathLike[str]) -> None:
    for name in _NUMERIC_FIELDS:  # never replace a good file with one that cannot be loaded
        if getattr(model, name) is not None:
            finite_numbers(getattr(model, name), name)
    named = model.has_names
    document = {
        "kind": KIND,
        "format": FORMAT,
        "written_by": f"riata {riata.__version__}",
        **{name: getattr(model, name) for name in _PLAIN_FIELDS},
        "classes": model.classes,
        "output_names": model.output_names,
        "feature_names": model.feature_names if named else None,
        **{name: getattr(model, name) for name in _NUMERIC_FIELDS},
        "encoding": None if model.encoding is None else model.encoding.to_dict(),
        "inference": None if model.inference is None else model.inference.to_dict(),
    }
    lines = (
        f' "{name}": {json.dumps(_plain(value), allow_nan=False, ensure_ascii=False)}'
        for name, value in document.items()
    )
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")
    if len(content) > LARGEST_FILE:
        raise ValueError(f"the model needs {len(content):,} bytes, over the limit of 1 GiB")
    with atomic_write(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. The file is only data: no code in it can run."""
    name = os.fspath(path)
    if os.path.getsize(path) > LARGEST_FILE:
        raise ValueError(f"{name} is not a riata model file: it is over the limit of 1 GiB")
    with open(path, "rb") as file:
        content = file.read(LARGEST_FILE)
    try:
        document = json.loads(content, object_hook=_restore)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{name} is damaged or not a riata model file: {error}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise ValueError(f"{name} is not a riata model file")
    version = document.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"{name} was written by a newer riata, in format {version}; "
            f"this one reads up to format {FORMAT}: upgrade riata"
        )
    try:
        return _model(document)
    except KeyError as error:
        raise ValueError(f"{name} is damaged: it lacks the field {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _model(document: dict[str, Any]) -> Model:
    if document["format"] != FORMAT:
        raise ValueError(f"there is no format {document['format']!r}")
    for name, kind in _PLAIN_FIELDS.items():
        if not isinstance(document[name], kind):
            raise ValueError(f"{name} cannot be {document[name]!r}")
    fields = {name: document[name] for name in _PLAIN_FIELDS}
    for name, kind in {
        "feature_names": str,
        "output_names": str,
        "classes": str | float | int,
    }.items():
        values = fields[name] = document[name]
        if values is not None and not (
            isinstance(values, list) and all(isinstance(value, kind) for value in values)
        ):
            raise ValueError(f"{name} is not a list of names")
    for name in _NUMERIC_FIELDS:
        optional = name in ("means", "scales") and document[name] is None
        fields[name] = None if optional else finite_numbers(document[name], name)
    if document["encoding"] is not None:
        from riata.tables.encoding import Encoding

        fields["encoding"] = Encoding.from_dict(document["encoding"])
        if fields["encoding"].n_columns != fields["coef"].shape[-1]:
            raise ValueError("the encoding does not give one column for each coefficient")
    if document["inference"] is not None:
        from riata.model.inference import Inference

        fields["inference"] = Inference.from_dict(document["inference"])
    model = Model(**fields)
    if model.output_names and len(model.output_names) != len(np.atleast_2d(model.coef)):
        raise ValueError("output_names does not name each row of coef")
    if fields["classes"] and len(set(fields["classes"])) < len(fields["classes"]):
        raise ValueError("classes holds a label twice")
    if model.scales is not None and (model.scales < 0).any():
        raise ValueError("scales holds a negative number")
    return model


def _plain(value: Any) -> Any:
    """`value` in JSON's own types. Python writes a float with just the digits that restore it."""
    if isinstance(value, np.ndarray | np.generic):
        ready = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if ready else _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {_NOT_FINITE: repr(value)}
    return value


def _restore(entry: dict[str, Any]) -> Any:
    return float(entry[_NOT_FINITE]) if entry.keys() == {_NOT_FINITE} else entry
