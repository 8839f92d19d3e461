"""scikit-learn's linear estimators on riata's solvers: changing the import is enough."""

from riata.sklearn.elastic_net import CorrectedElasticNet, ElasticNet, Lasso
from riata.sklearn.elastic_net_cv import ElasticNetCV, LassoCV
from riata.sklearn.lars import LassoLars
from riata.sklearn.least_squares import LinearRegression, Ridge, RidgeCV
from riata.sklearn.logistic import LogisticRegression
from riata.sklearn.logistic_cv import LogisticRegressionCV

__all__ = [
    "CorrectedElasticNet",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
]
