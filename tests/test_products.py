"""The hand-laid matrix products equal NumPy's, at every awkward size and on every processor."""

import numpy as np
import pytest

from riata.design import products
from riata.design.products import Squares, product


@pytest.fixture(params=[True, False], ids=["wide registers", "narrow registers"], autouse=True)
def registers(request, monkeypatch):
    monkeypatch.setattr(products, "WIDE_REGISTERS", request.param)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 70])
@pytest.mark.parametrize("shape", [(7, 20_011), (8_003, 16), (2_051, 61), (201, 517)], ids=str)
def test_product(shape, count, order):
    rng = np.random.default_rng(0)
    A, V = (
        np.asarray(rng.standard_normal(shape), order=order),
        rng.standard_normal((count, shape[0])),
    )
    np.testing.assert_allclose(product(V, A), V @ A, atol=1e-11)
    out = np.full((count, shape[1]), 7.0)
    product(V, A, slice(1, -2), out)
    np.testing.assert_allclose(out[:, :-3], V @ A[:, 1:-2], atol=1e-11)
    assert (out[:, -3:] == 7).all()
    assert A.flags.writeable


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(10_001, 33), (513, 161), (40, 600), (257, 272)], ids=str)
def test_squares_add_up_over_blocks(shape, order):
    A = np.asarray(np.random.default_rng(0).standard_normal(shape), order=order)
    total = Squares(shape[1]).add(A).add(A[:3]).add(A).total()
    np.testing.assert_allclose(total, 2 * A.T @ A + A[:3].T @ A[:3], atol=1e-10)
    assert (total == total.T).all()
