"""Leverages along a path, and from them each row's prediction had it been left out.

On the variables that are free to move, H is the objective's Hessian and `Q_i = z_i' H^-1 z_i`.
With row i's weighted residual r and curvature D, its leverage is `D Q`, and one Newton step
without the row moves its linear predictor by `-Q (I - D Q)^-1 r`.
"""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dpstrf

from riata.arrays import Floats, Ints
from riata.design.columns import Columns, DenseColumns
from riata.solver.basis import Basis
from riata.solver.optimality import RIDGE
from riata.solver.problem import Fits, Penalty
from riata.solver.rows import RowView
from riata.solver.view import hessian_of

_BLOCK_CELLS = 1 << 22
_FLOPS_WORTH_A_THREAD = 3e6


def left_out(
    view: RowView, penalty: Penalty, fits: Fits, y: Floats, eta: Floats, kinked: bool
) -> tuple[Floats, Floats]:
    """Each row's predictors without it, shaped as `eta` (k, outputs, n), and 1 less its leverage.

    A column that varies in one row only has coefficient 0 without that row. A step would overshoot
    that where the penalty is `kinked`, so that coefficient is put there and the rest take the step.
    """
    moved, slack = _stepped(view, penalty, fits, y, eta)
    places, rows, sizes = _lone_entries(view, fits.columns if kinked else fits.columns[:0])
    if len(places):
        lone, others = fits.coefs[:, :, places], fits.coefs.copy()
        others[:, :, places] = 0.0
        again, their_slack = _stepped(view, penalty, replace(fits, coefs=others), y, eta)
        np.subtract.at(again.T, rows, (lone * sizes).T)
        points, entries = np.nonzero(lone.any(axis=1))
        rows = rows[entries]
        moved[points, :, rows], slack[points, rows] = (
            again[points, :, rows],
            their_slack[points, rows],
        )
    return moved, slack


def _lone_entries(view: RowView, columns: Ints) -> tuple[Ints, Ints, Floats]:
    """Which of these columns are constant but for one row, that row, and by how much it differs."""
    X, rows = view.source.data.X, np.arange(view.n) if view.rows is None else view.rows

    def deviations(rows: Ints, places: Ints) -> Floats:
        some = columns[places]
        block = X[np.ix_(rows, some)] if isinstance(X, np.ndarray) else X[:, some][rows].toarray()
        return block - (np.median(block[:3].astype(float), axis=0) if view.centred else 0.0)

    suspects = np.flatnonzero((deviations(rows[:32], np.arange(len(columns))) != 0).sum(axis=0) < 2)
    found = []
    for places in np.array_split(suspects, len(suspects) * view.n // _BLOCK_CELLS + 1):
        block = deviations(rows, places)
        lone = np.count_nonzero(block, axis=0) == 1
        found.append(
            (places[lone], (block[:, lone] != 0).argmax(axis=0), block[:, lone].sum(axis=0))
        )
    places, lone_rows, sizes = map(np.concatenate, zip(*found, strict=True))
    return places, lone_rows, sizes


def _stepped(
    view: RowView, penalty: Penalty, fits: Fits, y: Floats, eta: Floats
) -> tuple[Floats, Floats]:
    Q = _Forms(view, penalty, fits, eta).all()
    if view.quadratic:
        slack = 1 - view.shares * (Q[:, 0, 0] + view.centred)  # centring hides the intercept's part
        with np.errstate(all="ignore"):
            return y - (y - eta) / slack[:, None], slack
    residuals = view.family.evaluate(y, eta)[1] * view.shares
    diagonal, coupling = view.family.curvature(eta)
    if coupling is None:
        slack = 1 - view.shares * diagonal[:, 0] * Q[:, 0, 0]
        with np.errstate(all="ignore"):
            return eta - Q[:, 0] * residuals / slack[:, None], slack
    moved, slack, identity = eta.copy(), np.empty((len(eta), view.n)), np.eye(view.outputs)
    for point, forms in enumerate(Q):
        DQ = diagonal[point, :, None] * forms
        DQ -= coupling[point, :, None] * np.einsum("cn,cdn->dn", coupling[point], forms)
        rest = identity - (DQ * view.shares).transpose(2, 0, 1)
        # The eigenvalues lie in [0, 1], so their product is 0 just when some leverage is 1.
        slack[point] = np.linalg.det(rest)
        rest[~(slack[point] > 0)] = identity
        steps = np.linalg.solve(rest, residuals[point].T[:, :, None])[:, :, 0]
        moved[point] -= np.einsum("cdn,nd->cn", forms, steps)
    return moved, slack


class _Forms:
    """Q at each solution, as (k, outputs, outputs, n)."""

    def __init__(self, view: RowView, penalty: Penalty, fits: Fits, eta: Floats) -> None:
        self.view, self.eta, self.l2 = view, eta, fits.l2
        free = np.zeros((len(fits), view.outputs, len(fits.columns) + 1), bool)
        free[:, :, :-1], free[:, : view.intercepts, -1] = fits.coefs != 0, True
        for bounds in penalty.lower, penalty.upper:
            if bounds is not None:
                free[:, :, :-1] &= fits.coefs != bounds[fits.columns]
        variables = np.arange(view.outputs)[:, None] * (view.p + 1) + np.append(
            fits.columns, view.p
        )
        used = free.any(axis=0)
        self.variables, self.free = variables[used], free[:, used]
        self.ridge = penalty.terms(self.variables, view.scaling)[RIDGE]
        # With more ridged variables than rows, the products of the rows make the smaller matrix.
        self.dual = (self.l2 > 0) & (self.free.sum(axis=1) > view.outputs * (view.n + 1))
        self.Q = np.zeros((len(fits), view.outputs, view.outputs, view.n))

    def all(self) -> Floats:
        view, k = self.view, len(self.Q)
        if not len(self.variables):
            return self.Q
        first = 0
        if view.quadratic:
            shifts = self.l2[self.free @ self.ridge > 0]
            shift = float(shifts.max(initial=0.0))
            if (shifts == shift).all() and (first := int(np.append(self.dual, True).argmax())):
                self._update(first, shift)
        changes = 1 + np.flatnonzero((self.free[1:] != self.free[:-1]).any(axis=1))
        runs = list(pairwise(sorted({first, *changes[changes > first].tolist(), k})))
        if not view.quadratic and not self.dual.any():  # little to share, so spread over threads
            runs = list(pairwise(range(k + 1)))
        flops = view.n * min(len(self.variables), view.n) ** 2
        view.source.workers.map(self._refactor, runs, worthwhile=flops > _FLOPS_WORTH_A_THREAD)
        return self.Q

    def _restricted(self, variables: Ints) -> RowView:
        view = copy(self.view)
        view.restrict(variables)
        return view

    def _update(self, count: int, shift: float) -> None:
        """The first points, where H is fixed: each entry or exit changes `H^-1` by some `v v'`."""
        used = self.free[:count].any(axis=0)
        view = self._restricted(self.variables[used])
        H = view.columns.gram(np.sqrt(view.shares)[None], view.parts)
        H.flat[:: len(H) + 1] += shift * self.ridge[used]
        basis, parts = Basis(H), []
        for wanted in self.free[:count, used]:
            parts.append(basis.inverse_part((~wanted[basis.members]).nonzero()[0]))
            basis.keep(wanted)
            before = len(basis.members)
            basis.extend(wanted)
            parts.append(basis.inverse_part(np.arange(before, len(basis.members))))
        stage = np.repeat(np.arange(2 * count), [len(part) for part in parts])
        signs = np.where(stage // 2 <= np.arange(count)[:, None], stage % 2 * 2.0 - 1, 0.0)
        self.Q[:count] = _squares(view.columns, view.parts, np.concatenate(parts), signs)

    def _refactor(self, run: tuple[int, int]) -> None:
        """Points that share their free variables, each with its own H."""
        view, free, points = self.view, self.free[run[0]], range(*run)
        if not free.any():
            return
        if self.dual[points].all():
            columns, parts, ridge = self._reduced(self.variables[free], self.ridge[free])
        else:
            own = self._restricted(self.variables[free])
            columns, parts, ridge = own.columns, own.parts, self.ridge[free]

        def inverse_root(point: int) -> Floats:
            H = hessian_of(columns, parts, view.family, self.eta[point], view.shares)
            H.flat[:: len(H) + 1] += self.l2[point] * ridge
            basis = Basis(H)
            basis.extend(np.ones(len(H), bool))
            return basis.inverse_part(np.arange(len(basis.members)))

        if view.quadratic and len(points) > 3:
            # Only l2 moves, so one rotation makes every H diagonal.
            least = points[self.l2[points].argmin()]
            V = inverse_root(least)
            values, vectors = np.linalg.eigh(V * ridge @ V.T)
            shares = 1 / (1 + np.outer(self.l2[points] - self.l2[least], values.clip(0)))
            self.Q[points] = _squares(columns, parts, vectors.T @ V, shares)
            return
        for point in points:
            V = inverse_root(point)
            self.Q[point] = _squares(columns, parts, V, np.ones((1, len(V))))[0]

    def _reduced(self, variables: Ints, ridge: Floats) -> tuple[Columns, list[slice], Floats]:
        """Columns with the same Q: the ridged ones give way to a root of `Z diag(1 / ridge) Z'`."""
        view, blocks, ridges = self.view, [], []
        for output in range(view.outputs):
            own = variables // (view.p + 1) == output
            ridged, products = np.flatnonzero(own & (ridge > 0)), np.zeros((view.n, view.n))
            for some in np.array_split(ridged, len(ridged) // 1024 + 1):
                Z = self._dense(variables[some]) / np.sqrt(ridge[some, None])
                products += Z.T @ Z
            root, order, rank, _ = dpstrf(products)
            plain = self._dense(variables[own & (ridge == 0)])
            blocks.append(np.concatenate([plain, np.triu(root[:rank])[:, order.argsort()]]))
            ridges += [0.0] * len(plain) + [1.0] * rank
        edges = np.cumsum([0] + [len(block) for block in blocks]).tolist()
        columns = DenseColumns(np.arange(edges[-1]), np.concatenate(blocks))
        return columns, [slice(*edge) for edge in pairwise(edges)], np.array(ridges)

    def _dense(self, variables: Ints) -> Floats:
        columns, m = self._restricted(variables).columns, len(variables)
        if isinstance(columns, DenseColumns):
            return columns.Z
        return columns.times(np.eye(m), slice(0, m))


def _squares(columns: Columns, parts: list[slice], V: Floats, shares: Floats) -> Floats:
    """`z_i' V' diag(s) V z_i` for each row s of `shares`, as (len(shares), outputs, outputs, n)."""
    n = columns.times(V[:0, parts[0]], parts[0]).shape[1]
    forms = np.zeros((len(shares), len(parts), len(parts), n))
    step = max(_BLOCK_CELLS // (n * len(parts)), 32)
    for start in range(0, len(V), step):
        some = slice(start, start + step)
        products = [columns.times(V[some, part], part) for part in parts]
        for c, left in enumerate(products):
            for d, right in enumerate(products[: c + 1]):
                forms[:, c, d] += shares[:, some] @ (left * right)
                forms[:, d, c] = forms[:, c, d]
    return forms
