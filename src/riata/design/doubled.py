"""Residuals and their products with X in doubled precision (Ogita, Rump and Oishi, 2005).

A doubled number is a pair, `high + low`, that holds about 32 digits.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from riata.arrays import Floats, Ints
from riata.design.chunks import Chunk, Chunks
from riata.design.qr import Triangle, dense_blocks, merged, reflected
from riata.runtime.jit import strict_kernel


@intrinsic  # type: ignore[untyped-decorator]
def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a b + c`, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), generate


@strict_kernel
def _exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@strict_kernel
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    product = a * b
    total, lost = _exact_sum(high, product)
    return total, low + (lost + _fused(a, b, -product))


@strict_kernel
def _combine(columns: Floats, coef: Floats, high: Floats, low: Floats) -> None:
    """Add `coef @ columns` to the doubled vector."""
    for j in range(len(coef)):
        if coef[j] != 0:
            for i in range(len(high)):
                high[i], low[i] = _add_product(high[i], low[i], columns[j, i], coef[j])
    for i in range(len(high)):
        high[i], low[i] = _exact_sum(high[i], low[i])


@strict_kernel
def _products(
    columns: Floats, anchor: Floats, weights: Floats, high: Floats, low: Floats
) -> Floats:
    """`(columns - anchor) W r` for the doubled vector r, as a row of highs and a row of lows."""
    sums = np.zeros((2, len(columns)))
    for i in range(len(high)):
        r, r_low = _add_product(0.0, weights[i] * low[i], weights[i], high[i])
        for j in range(len(columns)):
            x, x_low = _exact_sum(columns[j, i], -anchor[j])
            small = sums[1, j] + (x * r_low + x_low * r)
            sums[0, j], sums[1, j] = _add_product(sums[0, j], small, x, r)
    return sums


def _added(left: Floats, right: Floats) -> Floats:
    high, lost = _exact_sum.__wrapped__(left[0], right[0])  # type: ignore[attr-defined]
    return np.array([high, lost + (left[1] + right[1])])


def _by_column(block: Chunk, columns: Ints, *more: Floats) -> Floats:
    return np.ascontiguousarray(np.vstack([block.X.T[columns], *more]), dtype=np.float64)


def _residual_products(
    chunk: Chunk, columns: Ints, terms: Floats, anchor: Floats, unit: float
) -> Floats:
    total = np.zeros((2, len(anchor)))
    for block in dense_blocks(chunk, 256):
        ones = np.ones(len(block.y))
        values = _by_column(block, columns, ones, ones)
        high, low = np.array(block.y, dtype=np.float64), np.zeros_like(ones)
        if block.offset is not None:
            high, low = _exact_sum.__wrapped__(high, -block.offset)  # type: ignore[attr-defined]
        for term in terms:
            _combine(values, -term, high, low)
        high, low = high / unit, low / unit
        values[-1] = high
        weights = ones if block.weights is None else np.array(block.weights)
        total = _added(total, _products(values, anchor, weights, high, low))
    return total


def residual_products(
    chunks: Chunks, columns: Ints, terms: Floats, anchor: Floats, unit: float
) -> tuple[Floats, float, float]:
    """In one pass, `(X - anchor)'W r`, `1'W r` and `r'W r` for the residual r of a fit.

    The rows of `terms` add up to the slopes followed by the intercept. r is measured in `unit`, a
    power of 2, so that its square stays in range.
    """
    anchor = np.append(anchor, [0.0, 0.0])
    summarise = partial(_residual_products, columns=columns, terms=terms, anchor=anchor, unit=unit)
    sums = chunks.reduce(summarise, _added).sum(axis=0)
    return sums[:-2], float(sums[-2]), float(sums[-1])


def _whitened(chunk: Chunk, columns: Ints, coefs: Floats) -> Triangle | None:
    total = None
    for block in dense_blocks(chunk, 2 * len(columns)):
        values = _by_column(block, columns, np.ones(len(block.y)))
        high = np.zeros((len(coefs), len(block.y)))
        for coef, row in zip(coefs, high, strict=True):
            _combine(values, coef, row, np.zeros_like(row))
        total = merged(total, reflected(replace(block, X=high.T)))
    return total


def whitened(chunks: Chunks, columns: Ints, anchor: Floats, root: Floats) -> Triangle:
    """In one pass, the factor of `(X - anchor) root`, whose products are taken without loss."""
    coefs = np.ascontiguousarray(np.column_stack([root.T, -anchor @ root]))
    triangle = chunks.reduce(partial(_whitened, columns=columns, coefs=coefs), merged)
    assert triangle is not None
    return triangle
