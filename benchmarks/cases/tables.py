"""What a frame costs beyond the same numbers as an array; prediction; and the criteria."""

import inputs
import numpy as np
from harness import Job, case

import riata


def frame_job(library, n, p):
    X, y = inputs.regression(n, p)
    frame = library.DataFrame({f"c{j}": X[:, j].copy() for j in range(p)})
    truth = riata.fit_path(X, y).model(-1).coef
    return Job(
        lambda: riata.fit_path(frame, y),
        error=lambda path: inputs.relative_error(path.model(-1).coef, truth),
        measure="coef vs the array's",
        input_bytes=X.nbytes,
        floors={"riata on the array": lambda: riata.fit_path(X, y)},
    )


@case(small=2_000, unit="columns")
def pandas_wide(p):
    import pandas

    return frame_job(pandas, 72, p)


@case(small=2_000, unit="columns")
def polars_wide(p):
    import polars

    return frame_job(polars, 72, p)


@case(small=10_000, unit="rows")
def pandas_tall(n):
    import pandas

    return frame_job(pandas, n, 300)


@case(small=10_000, unit="rows")
def polars_tall(n):
    import polars

    return frame_job(polars, n, 300)


@case(small=20_000, unit="rows")
def encode_mixed(n):
    import pandas
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    columns, y = inputs.table(n)
    frame = pandas.DataFrame(columns)
    peer = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    truth = np.sort(peer.fit_transform(frame).sum(axis=0))
    return Job(
        lambda: riata.prepare(frame, y),
        error=lambda data: inputs.relative_error(np.sort(data.X.sum(axis=0)), truth),
        measure="column sums vs scikit-learn",
        peers={"scikit-learn": lambda: peer.fit_transform(frame)},
    )


@case(small=5_000, unit="columns")
def predict_wide(p):
    X, y = inputs.regression(500, p)
    model = riata.fit_path(X, y, max_features=50).model(-1)
    truth = model.intercept + X @ model.coef
    return Job(
        lambda: model.predict(X),
        error=lambda predicted: inputs.relative_error(predicted, truth),
        measure="vs X @ coef",
        input_bytes=X.nbytes,
        floors={"NumPy": lambda: model.intercept + X @ model.coef},
    )
