"""The objective of docs/objective.md in plain NumPy, sharing no code with riata.

    problem = Problem(X, y, l1_ratio=0.5, sample_weight=w)  # fit_path's options
    intercept, coef = problem.solve(lam)  # tiny problems: tries every sign pattern
    problem.kkt(lam, intercept, coef)  # any size

Coefficients are in the user's units: (p,), or (classes, p) for the multinomial family. Inside, a
point is `theta`, of shape (outputs, 1 + p): the intercept, then the slopes on standardised columns.
"""

from itertools import product

import numpy as np


def dense(X):
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)


def mean(family, eta):
    """The expected response at the linear predictor `eta`, whose last axis is the outputs."""
    if family == "gaussian":
        return eta
    if family == "poisson":
        return np.exp(eta)
    if family == "binomial":
        return np.exp(-np.logaddexp(0, -eta))
    return np.exp(eta - np.logaddexp.reduce(eta, axis=-1, keepdims=True))


def loss(family, y, eta):
    """Half of each row's deviance; the last axis of `y` and `eta` is the outputs."""
    if family == "gaussian":
        return (y - eta)[..., 0] ** 2 / 2
    if family == "poisson":
        return (np.exp(eta) - y + y * (np.log(np.where(y > 0, y, 1)) - eta))[..., 0]
    if family == "binomial":
        return np.logaddexp(0, (1 - 2 * y) * eta)[..., 0]
    return np.logaddexp.reduce(eta, axis=-1) - (y * eta).sum(-1)


def responses(family, y):
    """`y` as (rows, outputs), with classes in sorted order."""
    y = np.asarray(y)
    if family in ("gaussian", "poisson"):
        return y.astype(float)[:, None]
    indicators = (y[:, None] == np.unique(y)).astype(float)
    return indicators[:, -1:] if family == "binomial" else indicators


def solutions(path):
    """(lam, intercept, coef) at each point of a fitted path."""
    coefs = path.coefs
    if isinstance(coefs, list | tuple):
        coefs = np.stack([dense(one_class) for one_class in coefs], axis=1)
    return list(zip(path.lambdas, path.intercepts, dense(coefs), strict=True))


class Problem:
    def __init__(
        self,
        X,
        y,
        *,
        family="gaussian",
        l1_ratio=1.0,
        lambda2=None,
        sample_weight=None,
        offset=None,
        penalty_factor=1.0,
        lower=-np.inf,
        upper=np.inf,
        standardize=True,
        fit_intercept=True,
    ):
        X, y = dense(X), responses(family, y)
        n, p = X.shape
        w = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        offset = np.zeros(y.shape) if offset is None else np.reshape(offset, (n, -1))
        X, self.y, self.offset, self.w = X[w > 0], y[w > 0], offset[w > 0], w[w > 0] / w.sum()
        self.family, self.l1_ratio, self.lambda2 = family, l1_ratio, lambda2
        self.standardize, self.fit_intercept = standardize, fit_intercept

        self.centres, centred, spread = self._centre(X)
        self.scales = np.where(spread > 0, spread, 1)
        self.Z = np.column_stack([np.ones(len(X)), centred / self.scales])
        self.response_scale = 1.0
        if family in ("gaussian", "poisson"):
            net = self.y - self.offset if family == "gaussian" else self.y
            self.response_scale = self._centre(net)[2][0] or 1.0

        factors = np.broadcast_to(np.asarray(penalty_factor, float), p)
        used = np.isfinite(factors) & (spread > 0)
        self.factors = np.r_[0, np.where(used, factors, 0)]
        self.unit = np.r_[1, np.ones(p) if standardize else 1 / self.scales]  # penalised / theta
        reach = np.inf if fit_intercept else 0
        idle = np.clip(0, lower, upper)
        self.lower = np.r_[-reach, np.where(used, lower, idle) * self.scales]
        self.upper = np.r_[reach, np.where(used, upper, idle) * self.scales]

    def _centre(self, columns):
        """Weighted means, deviations and spreads; in two steps, so large means lose no digits."""
        origin = columns[self.w.argmax()] * self.fit_intercept
        shift = self.w @ (columns - origin) * self.fit_intercept
        centred = (columns - origin) - shift
        return origin + shift, centred, np.sqrt(self.w @ centred**2)

    def penalties(self, lam):
        """The weights of |theta| and of theta^2 / 2, for each column."""
        if self.lambda2 is not None:
            l1, l2 = lam, self.lambda2
        else:
            l1, l2 = self.l1_ratio * lam, (1 - self.l1_ratio) * lam
            if self.standardize and self.family == "gaussian":
                l2 /= self.response_scale
        return l1 * self.factors * self.unit, l2 * self.factors * self.unit**2

    def to_theta(self, intercept, coef):
        coef = np.atleast_2d(coef)
        return np.column_stack([intercept + coef @ self.centres, coef * self.scales])

    def from_theta(self, theta):
        coef = theta[:, 1:] / self.scales
        intercept = theta[:, 0] - coef @ self.centres
        return (intercept, coef) if self.family == "multinomial" else (intercept[0], coef[0])

    def fitted(self, intercept, coef):
        """The expected response, (rows of positive weight, outputs)."""
        return mean(self.family, self._eta(self.to_theta(intercept, coef)))

    def objective(self, lam, intercept, coef):
        return self._objective(self.to_theta(intercept, coef), *self.penalties(lam))

    def kkt(self, lam, intercept, coef):
        """The worst violation of the optimality conditions; infinite outside the bounds."""
        theta, (l1, l2) = self.to_theta(intercept, coef), self.penalties(lam)
        violations = self._violations(theta, self._gradient(theta, l2), l1)
        return violations.max() / self.response_scale

    def worst_kkt(self, path):
        return max(self.kkt(*solution) for solution in solutions(path))

    def _eta(self, theta):
        return self.offset + self.Z @ theta.T

    def _objective(self, theta, l1, l2):
        with np.errstate(over="ignore"):
            losses = loss(self.family, self.y, self._eta(theta))
        return self.w @ losses + (l1 * abs(theta) + l2 / 2 * theta**2).sum()

    def _gradient(self, theta, l2):
        residuals = mean(self.family, self._eta(theta)) - self.y
        return (residuals.T * self.w) @ self.Z + l2 * theta

    def _hessian(self, theta, l2, free):
        """Second derivatives among the entries of theta that `free` marks."""
        outputs, columns = np.nonzero(free)
        mu, Z = mean(self.family, self._eta(theta))[:, outputs], self.Z[:, columns]
        curvature = np.ones_like(mu) if self.family == "gaussian" else mu
        hessian = (Z.T * self.w) @ (Z * curvature) * (outputs[:, None] == outputs)
        if self.family in ("binomial", "multinomial"):
            hessian -= ((Z * mu).T * self.w) @ (Z * mu)
        return hessian + np.diag(l2[columns])

    def _gaps(self, theta):
        """The room below and above each entry; within rounding of a bound there is none."""
        gaps = np.array([theta - self.lower, self.upper - theta])
        return np.where(abs(gaps) <= 1e-13 * abs(theta), 0, gaps)

    def _violations(self, theta, gradient, l1):
        """How steeply the objective falls along each axis, in a direction that the bounds allow."""
        below, above = self._gaps(theta)
        upwards = -gradient - np.where(theta >= 0, l1, -l1)
        downwards = gradient - np.where(theta <= 0, l1, -l1)
        steepest = np.maximum(np.maximum(upwards * (above > 0), downwards * (below > 0)), 0)
        return np.where((below < 0) | (above < 0), np.inf, steepest)

    def _patterns(self, l1):
        """Every way to hold each entry at 0 or a bound, or free it with a sign: (values, signs)."""
        choices = []
        for low, high, penalty in zip(self.lower, self.upper, l1, strict=True):
            held = {low, high} | ({0.0} if low < 0 < high and penalty > 0 else set())
            signs = [1] * bool(high > 0) + [-1] * bool(low < 0) if penalty > 0 else [0]
            choices.append(
                [(value, 0) for value in held if np.isfinite(value)]
                + [(np.nan, sign) for sign in signs if low < high]
            )
        return np.moveaxis(np.array(list(product(*choices * self.y.shape[1]))), -1, 0)

    def _best_pattern(self, theta, l1, l2, patterns):
        """The minimiser of the penalty plus the loss's quadratic expansion about theta."""
        values, signs = patterns
        free, start = np.isnan(values), theta.ravel()
        gradient = self._gradient(theta, l2).ravel()
        hessian = self._hessian(theta, l2, np.ones(theta.shape, bool))
        points = np.where(free, start, values)
        slopes = gradient + (points - start) @ hessian + signs * np.tile(l1, len(theta))
        steps = _solve(hessian * (free[:, :, None] & free[:, None, :]), slopes * free)
        points = (points - steps * free).reshape(-1, *theta.shape).clip(self.lower, self.upper)
        slopes = gradient + (points - theta).reshape(len(points), -1) @ hessian
        violations = self._violations(points, slopes.reshape(points.shape), l1)
        return points[violations.max(axis=(1, 2)).argmin()]

    def _descend(self, theta, l1, l2, target_of):
        """Newton's method, halving steps that raise the objective."""
        for _ in range(100):
            target, before = target_of(theta), self._objective(theta, l1, l2)
            for _halving in range(60):
                if self._objective(target, l1, l2) <= before * (1 + 1e-11) + 1e-14:
                    break
                target = (theta + target) / 2
            moved, theta = abs(target - theta).max(), target
            if moved <= 1e-10 * abs(theta).max() + 1e-15:
                break
        return theta

    def solve(self, lam):
        """(intercept, coef), by proximal Newton over every sign pattern: at most 6 or so slopes."""
        l1, l2 = self.penalties(lam)
        patterns = self._patterns(l1)
        start = np.zeros((self.y.shape[1], len(l1))).clip(self.lower, self.upper)
        theta = self._descend(start, l1, l2, lambda at: self._best_pattern(at, l1, l2, patterns))
        return self.from_theta(theta)

    def polish(self, lam, intercept, coef):
        """Newton's method on a solution's own sign pattern, at any size: the distance that it
        moves is the error in the coefficients."""
        theta, (l1, l2) = self.to_theta(intercept, coef), self.penalties(lam)
        free = ((theta != 0) | (l1 == 0)) & (self._gaps(theta) > 0).all(axis=0)
        pull = l1 * np.sign(theta)

        def target_of(at):
            target = at.copy()
            slopes = (self._gradient(at, l2) + pull)[free]
            target[free] -= _solve(self._hessian(at, l2, free), slopes)
            return target.clip(self.lower, self.upper)

        return self.from_theta(self._descend(theta, l1, l2, target_of))


def _solve(matrices, vectors):
    """Least-norm solutions of symmetric systems, each first scaled to a unit diagonal."""
    roots = np.sqrt(abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    roots = np.where(roots > 0, roots, 1)
    scaled = matrices / roots[..., :, None] / roots[..., None, :]
    inverses = np.linalg.pinv(scaled, rcond=1e-14, hermitian=True)
    return (inverses @ (vectors / roots)[..., None])[..., 0] / roots


def cv_summary(fold_losses, fold_weights):
    """The mean and standard error of (folds, lambdas) losses."""
    fold_losses, shares = np.asarray(fold_losses), np.divide(fold_weights, np.sum(fold_weights))
    average = shares @ fold_losses
    return average, np.sqrt(shares @ (fold_losses - average) ** 2 / (len(shares) - 1))
