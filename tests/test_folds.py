"""Folds, metrics and the rules that choose from a curve."""

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from riata.design.dealing import deal, tally
from riata.errors import DataWarning
from riata.methods.data import prepare
from riata.selection.folds import folds_for, forward_splits, make_folds
from riata.selection.metrics import choose, get_metric, summarise


def classified(y, **options):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    return prepare(X, np.asarray(y), family="binomial", **options)


def test_folds_are_balanced_within_classes_and_follow_the_seed():
    strata = np.random.default_rng(0).choice(3, size=503, p=[0.7, 0.25, 0.05])
    labels = make_folds(7, 503, strata=strata).labels
    for stratum in range(3):
        assert np.ptp(np.bincount(labels[strata == stratum], minlength=7)) <= 1
    assert np.array_equal(labels, make_folds(7, 503, strata=strata).labels)
    assert np.mean(labels == make_folds(7, 503, strata=strata, seed=1).labels) < 0.25


def test_a_periodic_pattern_does_not_line_up_with_the_folds():
    labels = make_folds(10, 100_000).labels
    table = np.bincount(labels * 10 + np.arange(100_000) % 10)
    assert np.abs(table - 1000).max() < 130


@pytest.mark.parametrize(("n", "count"), [(400, 7), (14, 10)])
def test_dealing_ignores_chunking_and_rows_of_no_weight(n, count):
    rng = np.random.default_rng(1)
    strata, weights = np.arange(n) % 3, np.where(np.arange(n) % 5, 2.0, 0.0)
    whole = make_folds(count, n, strata=strata, weights=weights, seed=3).labels
    before, totals, parts = np.zeros(3, dtype=np.int64), tally(n, weights, strata), []
    for rows in np.split(np.arange(n), np.sort(rng.integers(0, n, 9))):
        part = {"weights": weights[rows], "strata": strata[rows]}
        parts.append(deal(len(rows), count, 3, before=before, totals=totals, **part))
        before = before + tally(len(rows), weights[rows], strata[rows], 3)
    assert np.array_equal(np.concatenate(parts), whole)
    kept = weights > 0
    assert np.array_equal(
        whole[kept], make_folds(count, kept.sum(), strata=strata[kept], seed=3).labels
    )


@pytest.mark.parametrize(("ones", "n", "count"), [(3, 40, 10), (6, 12, 10), (2, 9, 9)])
def test_rare_classes_leave_no_fold_empty_and_no_training_set_short(ones, n, count):
    data = classified(np.arange(n) < ones)
    for seed in range(100):
        for train, test in folds_for(data, count, seed=seed).splits():
            assert len(test) > 0
            assert ones - 1 <= data.y[train].sum() < len(train)


def test_auc_takes_fewer_folds_and_says_so():
    data = classified(np.arange(40) < 3)
    for seed in range(30):
        with pytest.warns(DataWarning, match="using 3 folds, not 10"):
            folds = folds_for(data, 10, seed=seed, metric="auc")
        assert [data.y[test].sum() for _, test in folds.splits()] == [1, 1, 1]
    with pytest.raises(ValueError, match="held-out rows of fold 3"):
        folds_for(data, np.arange(40) % 5, metric="auc")


def test_a_class_of_one_row_is_named():
    with pytest.raises(ValueError, match="no row of class 'rare'"):
        folds_for(classified(["rare"] + ["usual"] * 19), 5)


def test_groups_stay_whole_and_spread_the_rare_class():
    groups = np.random.default_rng(2).integers(0, 30, 300)
    strata = (groups < 3).astype(np.int64)
    for seed in range(20):
        labels = make_folds(5, 300, groups=groups.astype(str), strata=strata, seed=seed).labels
        assert all(len(set(labels[groups == group])) == 1 for group in range(30))
        assert len(set(labels)) == 5
        assert len(set(labels[strata == 1])) == 3


def test_partitions_are_recognised_in_every_form():
    expected = np.repeat(np.arange(4), 5)
    pairs = list(KFold(4).split(expected))
    masks = [(expected != fold, expected == fold) for fold in range(4)]
    letters = ["abcd"[fold] for fold in expected]
    for cv in (KFold(4), pairs, iter(pairs), masks, letters, expected * 10.0):
        assert np.array_equal(make_folds(cv, 20).labels, expected)
    assert make_folds(GroupKFold(4), 20, groups=expected).count == 4


def test_other_splits_are_kept_as_given():
    gapped = [(train[1:], test) for train, test in KFold(4).split(range(20))]
    repeated = [(np.r_[train[1], train[1:]], test) for train, test in KFold(4).split(range(20))]
    for pairs in (list(TimeSeriesSplit(3).split(range(20))), gapped, repeated):
        folds = make_folds(pairs, 20)
        assert folds.labels is None
        np.testing.assert_equal(list(folds.splits()), pairs)


def test_given_folds_number_the_rows_before_any_are_left_out():
    import pandas as pd

    y = pd.Series(np.where(np.arange(12) % 5, np.arange(12.0), np.nan))
    with pytest.warns(DataWarning):
        data = prepare(pd.DataFrame({"x": np.arange(12.0)}), y)
    labels = np.arange(12) % 3
    for cv in (labels, PredefinedSplit(labels), list(PredefinedSplit(labels).split())):
        assert np.array_equal(folds_for(data, cv).labels, labels[y.notna()])


@pytest.mark.parametrize("times", [np.arange(60)[::-1], np.r_[[0] * 50, 1:5], np.r_[0:4, [9] * 50]])
def test_forward_splits_never_train_on_the_present(times):
    splits = forward_splits(times, 4)
    assert len(splits) == 4
    for train, test in splits:
        assert np.array_equal(train, np.flatnonzero(times < times[test].min()))
    assert sum(map(len, splits[-1])) == len(times)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "at least 2"),
        (7, None, "only 6 usable rows"),
        (3, [0, 0, 0, 1, 1, 1], "only 2 usable groups"),
        (2, ["a", "b", None, "a", "b", "a"], "groups is missing at row 2"),
        ([0, 1], None, "each of the 6 rows"),
        ([0] * 6, None, "at least 2 folds"),
        ([([0, 1], [6])], None, "row 6"),
        ([([], [1])], None, "no usable training rows"),
        (2.5, None, "cv must be"),
        ("ten", None, "cv must be"),
    ],
)
def test_bad_folds_are_refused(cv, groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_folds(cv, 6, groups=groups)


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_scikit_learn(weighted):
    rng = np.random.default_rng(3)
    y, weights = rng.integers(0, 2, 80) * 1.0, rng.integers(0, 4, 80) * 0.7 if weighted else None
    eta = np.stack([rng.normal(size=80), rng.normal(size=80).round(), np.zeros(80)])
    for name, expected in {
        "auc": reference.roc_auc_score,
        "deviance": lambda y, p, **w: 2 * reference.log_loss(y, p, **w),
        "mse": reference.mean_squared_error,
        "mae": reference.mean_absolute_error,
        "misclassification": lambda y, p, **w: reference.zero_one_loss(y, p > 0.5, **w),
    }.items():
        np.testing.assert_allclose(
            get_metric(name, "binomial").score(y, eta, weights),
            [expected(y, p, sample_weight=weights) for p in 1 / (1 + np.exp(-eta))],
        )


def test_multinomial_metrics_sum_over_classes():
    y, eta = np.eye(3)[[0, 1]], np.log([[[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]]])
    expected = {"deviance": np.log(8), "mse": 0.625, "mae": 1.25, "misclassification": 0.5}
    for name, value in expected.items():
        assert get_metric(name, "multinomial").score(y, eta) == pytest.approx([value])
    with pytest.raises(ValueError, match="multinomial family, not 'auc'"):
        get_metric("auc", "multinomial")


def test_curves_are_summarised_and_chosen_from():
    mean, se = summarise(np.array([[1.0, 2.0], [5.0, 2.0]]), np.array([3.0, 1.0]))
    np.testing.assert_allclose([mean, se], [[2, 2], [np.sqrt(3), 0]])
    curve = np.array([np.nan, 5, 3.4, 3, 3.2])
    assert choose(curve, np.full(5, 0.5)) == (3, 2)
    assert choose(-curve, np.full(5, 0.5), greater_is_better=True) == (3, 2)
