"""Table 4 of Zou and Hastie (2005): two kinds of leukemia, from 7,129 genes on 38 patients."""

import numpy as np
from paper_data import data_file

import riata
from riata.tables.tidy import Table

PUBLISHED = ("published", 0.01, 82, 45, "3/38", "0/34")


def preprocessed(X: np.ndarray) -> np.ndarray:
    """The paper states none. This customary one was fixed before any test row was scored.

    Intensities are held to 100..16,000 and logged, and each patient's are then standardised.
    Nothing in it is learnt from other rows.
    """
    logs = np.log10(np.clip(X, 100, 16_000))
    return (logs - logs.mean(axis=1, keepdims=True)) / logs.std(axis=1, keepdims=True)


def main() -> None:
    stored = np.load(data_file("leukemia.npz", __doc__))
    X, y, train = preprocessed(stored["X"]), stored["y"], stored["train"]
    protocol = {"classify": True, "screen": 1000, "max_steps": 200}
    given = riata.cv_lars(X[train], y[train], 0.01, by="step", **protocol)
    tuned = riata.cv_lars(X[train], y[train], by="step", **protocol)
    rows = [PUBLISHED]
    for label, cv, step in (
        ("published lambda2 and step", given, 82),
        ("published lambda2, step by CV", given, given.mean.argmin()),
        ("both by CV", tuned, tuned.mean.argmin()),
    ):
        model = cv.knots.at(step=step)
        cv_error = f"{cv.mean[step] * train.sum():.0f}/{train.sum()}"
        test_error = f"{(model.predict(X[~train]) != y[~train]).sum()}/{(~train).sum()}"
        rows.append((label, cv.lambda2, int(step), model.size, cv_error, test_error))
    headings = "elastic net", "lambda2", "step", "genes", "tenfold CV error", "test error"
    print("Table 4: leukemia, with the top 1,000 genes chosen inside each fold\n")
    print(Table(dict(zip(headings, zip(*rows, strict=True), strict=True))))


if __name__ == "__main__":
    main()
