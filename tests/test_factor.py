"""The updated Cholesky factor always matches the matrix of its columns."""

from itertools import product

import numpy as np
import pytest

from riata.solver.factor import append, backward, forward, remove


def join(R, H, members, new):
    k = len(members)
    R[: k + len(new), k : k + len(new)] = H[np.ix_(members + new, new)]
    return members + new[: append(R, k, len(new), 1e-10)]


@pytest.mark.parametrize(("size", "seed"), [*product([40, 300], range(5)), (800, 0)])
def test_factor_follows_entries_and_exits(size, seed):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((2 * size, size))
    H, R, members = Z.T @ Z, np.full((size + 3, size + 3), np.nan), []
    for _ in range(40):
        outside = [j for j in rng.permutation(size) if j not in members]
        if outside:
            members = join(R, H, members, outside[: rng.integers(1, size // 5)])
        leaving = rng.random(len(members)) < rng.choice([0, 0.02, 0.05, 0.3])
        k = remove(R, len(members), leaving)
        members = [j for j, gone in zip(members, leaving, strict=True) if not gone]
        assert k == len(members)
        x = rng.standard_normal(k)
        solved = x.copy()
        forward(R, k, solved)
        backward(R, k, solved)
        np.testing.assert_allclose(H[np.ix_(members, members)] @ solved, x, atol=1e-11)


def test_a_dependent_column_does_not_join():
    Z = np.random.default_rng(0).standard_normal((20, 5))
    Z[:, 3] = Z[:, 0] - Z[:, 2]
    assert join(np.zeros((5, 5)), Z.T @ Z, [], [0, 1, 2, 3, 4]) == [0, 1, 2]
