"""Table 1 of Zou and Hastie (2005): prostate cancer, at the published parameters."""

import polars as pl
from paper_data import data_file

import riata
from riata.tables.tidy import Table

PUBLISHED = {
    "ols": "0.586 (0.184)",
    "ridge": "0.566 (0.188)",
    "lasso": "0.499 (0.161)",
    "naive_enet": "0.566 (0.188)",
    "enet": "0.381 (0.105)",
}


def main() -> None:
    frame = pl.read_csv(data_file("prostate_original.csv", __doc__))
    rows, held_out = frame.drop("train"), frame["train"] == 0
    table = riata.compare(
        rows,
        "lpsa",
        test=held_out,
        methods=list(PUBLISHED),
        lambda2={"ridge": 1, "naive_enet": 1, "enet": 1000},
        fraction={"lasso": 0.39, "naive_enet": 1, "enet": 0.26},
    ).table()
    errors = [f"{row['error']:.3f} ({row['se']:.3f})" for row in table.rows()]
    shown = {"method": table["method"], "parameters": table["parameters"], "test MSE (SE)": errors}
    print("Table 1: prostate cancer, fitted on 67 rows and scored on 30\n")
    print(Table(shown | {"published": PUBLISHED.values(), "columns": table["columns"]}))
    print("\nThe same, with the parameters tuned on the training rows:\n")
    print(riata.compare(rows, "lpsa", test=held_out))


if __name__ == "__main__":
    main()
