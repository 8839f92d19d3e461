"""Tables 2 and 3 of Zou and Hastie (2005): four simulations, of 50 draws each."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, toeplitz

import riata
from riata.tables.tidy import Table

DRAWS = 50
LAMBDA2 = (0, 0.01, 0.1, 1, 10, 100)
FRACTIONS = np.linspace(0, 1, 101)
PUBLISHED_ERRORS = {
    "lasso": ("3.06 (0.31)", "3.87 (0.38)", "65.0 (2.82)", "46.6 (3.96)"),
    "elastic net": ("2.51 (0.29)", "3.16 (0.27)", "56.6 (1.75)", "34.5 (1.64)"),
    "ridge": ("4.49 (0.46)", "2.84 (0.27)", "39.5 (1.80)", "64.5 (4.78)"),
    "naive elastic net": ("5.70 (0.41)", "2.73 (0.23)", "41.0 (2.13)", "45.9 (3.72)"),
}
PUBLISHED_SIZES = {"lasso": (5, 6, 24, 11), "elastic net": (6, 7, 27, 16)}


@dataclass
class Example:
    rows: tuple[int, int, int]  # training, validation, test
    coef: np.ndarray
    sigma: float
    covariance: np.ndarray


EXAMPLES = [
    Example((20, 20, 200), np.array([3, 1.5, 0, 0, 2, 0, 0, 0]), 3, toeplitz(0.5 ** np.arange(8))),
    Example((20, 20, 200), np.full(8, 0.85), 3, toeplitz(0.5 ** np.arange(8))),
    Example((100, 100, 400), np.repeat([0, 2, 0, 2], 10), 15, 0.5 + 0.5 * np.eye(40)),
    Example(
        (50, 50, 400),
        np.repeat([3, 0], [15, 25]),
        15,
        block_diag(*[1 + 0.01 * np.eye(5)] * 3, np.eye(25)),
    ),
]


def one_draw(example: Example, rng: np.random.Generator) -> dict[str, tuple[float, int]]:
    """Each method's test error, noise excluded, and the number of columns that it keeps."""
    root = np.linalg.cholesky(example.covariance)
    train, valid, test = (rng.normal(size=(n, len(root))) @ root.T for n in example.rows)
    y, y_valid = (
        X @ example.coef + example.sigma * rng.normal(size=len(X)) for X in (train, valid)
    )
    paths = [riata.lars_en(train, y, lambda2) for lambda2 in LAMBDA2]

    def tuned(paths: list, fractions: np.ndarray, corrected: bool) -> tuple[float, int]:
        models = [path.at(fraction=f, corrected=corrected) for path in paths for f in fractions]
        best = min(models, key=lambda m: np.sum((m.intercept + valid @ m.coef - y_valid) ** 2))
        return np.mean((best.predict(test) - test @ example.coef) ** 2), best.size

    return {
        "lasso": tuned(paths[:1], FRACTIONS, False),
        "elastic net": tuned(paths, FRACTIONS, True),
        "ridge": tuned(paths, FRACTIONS[-1:], False),
        "naive elastic net": tuned(paths, FRACTIONS, False),
    }


def main() -> None:
    rng = np.random.default_rng(0)
    errors, sizes = {"method": list(PUBLISHED_ERRORS)}, {"method": list(PUBLISHED_SIZES)}
    for index, example in enumerate(EXAMPLES):
        draws = [one_draw(example, rng) for _ in range(DRAWS)]
        error_cells = errors[f"example {index + 1}"] = []
        for method, published in PUBLISHED_ERRORS.items():
            values = np.array([draw[method][0] for draw in draws])
            se = np.median(rng.choice(values, (500, DRAWS)), axis=1).std()  # by the bootstrap
            error_cells.append(f"{np.median(values):#.3g} ({se:.2f}) | {published[index]}")
        sizes[f"example {index + 1}"] = [
            f"{np.median([draw[method][1] for draw in draws]):g} | {published[index]}"
            for method, published in PUBLISHED_SIZES.items()
        ]
    print(f"Table 2: median MSE (SE) over {DRAWS} draws, riata | published\n\n{Table(errors)}")
    print(f"\nTable 3: median number of columns kept, riata | published\n\n{Table(sizes)}")


if __name__ == "__main__":
    main()
