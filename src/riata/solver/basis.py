"""An independent subset of a changing set of variables, with the factor of their matrix H."""

import numpy as np
from scipy.linalg.blas import dtrsm

from riata.arrays import Bools, Floats, Ints
from riata.solver import factor

_LEAST_PIVOT = 1e-11  # below it, a column lies in the others' span as far as H can tell


class Basis:
    """`R'R = H[members, members]`. Variables that depend on the members are kept out."""

    def __init__(self, H: Floats) -> None:
        self.H, self.R = H, np.zeros((len(H) + 1, len(H) + 1))
        self.members: Ints = np.empty(0, np.int64)

    def keep(self, wanted: Bools) -> None:
        """Drop the members that are not `wanted`."""
        leaving = ~wanted[self.members]
        if leaving.any():
            factor.remove(self.R, len(self.members), leaving)
            self.members = self.members[~leaving]

    def extend(self, wanted: Bools) -> Ints:
        """Take in what is `wanted`, after the present members, and return what depends on them."""
        outside = wanted.copy()
        outside[self.members] = False
        waiting, block = outside.nonzero()[0], len(wanted)
        dependent: list[int] = []
        while len(new := waiting[:block]):
            k, order = len(self.members), np.concatenate([self.members, new])
            self.R[: len(order), k : len(order)] = self.H[new].take(order, axis=1).T
            joined = factor.append(self.R, k, len(new), _LEAST_PIVOT)
            self.members, dependent = order[: k + joined], [*dependent, *new[joined : joined + 1]]
            waiting = waiting[min(joined + 1, len(new)) :]
            block = 2 * joined + 1
        return np.array(dependent, np.int64)

    def _divided(self, columns: Floats, transposed: bool) -> Floats:
        """`R^-1 columns`, or `R'^-1 columns`."""
        k = len(self.members)
        lower = self.R[:k, :k].T
        return dtrsm(1.0, lower, columns, lower=1, trans_a=not transposed) if k else columns

    def solve(self, columns: Floats) -> Floats:
        """`H^-1 columns`, on the members."""
        return self._divided(self._divided(columns, True), False)

    def inverse_part(self, places: Ints) -> Floats:
        """V such that the members at these ascending `places` add `V'V` to `H^-1` (0 elsewhere)."""
        k, V = len(self.members), np.zeros((len(places), len(self.H)))
        if len(places):
            directions = np.zeros((k, len(places)), order="F")
            directions[places, np.arange(len(places))] = 1.0
            if places[0] < k - len(places):  # for the last members this would change nothing
                directions = np.linalg.qr(self._divided(directions, True))[0]
            V[:, self.members] = self._divided(directions, False).T
        return V
