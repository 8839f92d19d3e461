"""The pictures draw the numbers that they are given, and stay legible."""

import io
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn.metrics import roc_auc_score

from riata import plots

AWKWARD = ["cost $a_b^$ in $", "<b>x</b> & y", "a very long name " * 9 + "end", "_two\nlines"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def test_paths_of_7000_columns_have_labels_that_neither_overlap_nor_leave_the_figure(ax):
    rng = np.random.default_rng(0)
    lambdas = np.geomspace(10, 0.01, 30)
    ends = rng.normal(size=7000)
    ends[:4] = [9.0, 9.01, 9.02, 9.03]
    names = AWKWARD + [f"gene{j}" for j in range(4, 7000)]
    assert plots.coefficient_paths(lambdas, np.outer(1 / (1 + lambdas), ends), names, ax=ax) is ax
    ax.figure.draw_without_rendering()

    labels = [label.get_text() for label in ax.texts]
    assert len(labels) == 12
    assert labels[-4:] == [*AWKWARD[:2], "a very long n…long name end", "_two lines"]
    boxes = [Text.get_window_extent(label) for label in ax.texts]
    assert all(below.y1 <= above.y0 for below, above in pairwise(boxes))
    assert all(box.x1 <= ax.figure.bbox.x1 and box.y1 <= ax.figure.bbox.y1 for box in boxes)
    assert ax.bbox.width > ax.figure.bbox.width / 2
    assert "7,000 columns" in ax.get_title("right")


def test_sparse_paths_are_scaled_and_run_from_left_to_right_down_to_no_penalty(ax):
    coefs = sparse.csr_array([[0, 0, 0], [1.0, 0, 0], [2, 0, -1]])
    plots.coefficient_paths([1, 0.1, 0], coefs, scales=[3, 1, 2], log_x=True, ax=ax)
    assert [label.get_text() for label in ax.texts] == ["x2", "x0"]
    assert [list(line.get_ydata()) for line in ax.lines[1:]] == [[0, 0, -2], [0, 3, 6]]
    assert ax.get_xlim() == pytest.approx((1, 0))


@pytest.mark.parametrize("log_x", [True, False])
def test_marks_at_either_end_are_labelled_inside_the_axes(ax, log_x):
    marks = {"first": 1, "last": 0.01}
    plots.coefficient_paths([1, 0.1, 0.01], np.eye(3), marks=marks, log_x=log_x, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in ax.texts if label.get_text() in marks]
    assert [ax.bbox.x0 < box.x0 < box.x1 < ax.bbox.x1 for box in boxes] == [True, True]


@pytest.mark.parametrize("points", [1, 3])
def test_a_path_with_no_columns_is_drawn_empty(ax, points):
    plots.coefficient_paths(np.arange(points), np.zeros((points, 4)), ax=ax)
    ax.figure.draw_without_rendering()
    assert not ax.texts


def test_cv_curve_marks_both_rules_and_draws_each_error_bar(ax):
    x, mean = [8, 4, 2, 1], np.array([5.0, 3.2, 3, 4])
    plots.cv_curve(x, mean, [0.5] * 4, best=2, one_se=1, sizes=[0, 1, 3, 7], log_x=True, ax=ax)
    assert legend(ax) == ["best: 2 (3 kept)", "one-SE rule: 4 (1 kept)"]
    bars = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(bars[:, :, 1], np.column_stack([mean - 0.5, mean + 0.5]))
    assert ax.xaxis_inverted()


def test_coefficients_shows_the_largest_nonzero_values_under_their_literal_names(ax):
    plots.coefficients([-3, 2, 0, 0.1], AWKWARD, max_bars=2, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [-3, 2]
    assert [label.get_text() for label in ax.get_yticklabels()] == AWKWARD[:2]
    assert ax.get_title("right") == "the 2 largest of 3"
    ax.figure.savefig(io.BytesIO(), format="png")  # as mathematics, the first name would not parse


def test_roc_area_counts_ties_and_weights(ax):
    rng = np.random.default_rng(1)
    scores, weights = rng.integers(5, size=80), rng.uniform(0.1, 3, 80)
    truth = scores + rng.normal(size=80) > 2
    plots.roc(scores, truth, weights=weights, ax=ax)
    false, true = ax.lines[0].get_data()
    area = roc_auc_score(truth, scores, sample_weight=weights)
    assert np.trapezoid(true, false) == pytest.approx(area)
    assert legend(ax)[0] == f"area {area:.3f}"


def test_residuals_are_observed_minus_predicted(ax):
    plots.residuals([1, 2], [1.5, 0], ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[1, 0.5], [2, -2]]


def test_residuals_of_many_rows_are_binned_and_all_counted(ax):
    predicted, observed = np.random.default_rng(2).normal(size=(2, 30_000))
    plots.residuals(predicted, observed, ax=ax)
    assert ax.collections[0].get_array().sum() == 30_000


def test_bias_variance_and_noise_sum_to_the_total(ax):
    plots.bias_variance([3, 2, 1], [4, 1, 0], [0, 1, 3], 0.5, ax=ax)
    assert list(ax.lines[0].get_ydata()) == [4.5, 2.5, 3.5]


def test_comparison_sets_the_tied_methods_apart(ax):
    plots.comparison(["ols", "ridge", "lasso"], [3, 2, 2.1], [0.2] * 3, tied=[0, 1, 1], ax=ax)
    assert [list(bars.lines[0].get_xdata()) for bars in ax.containers] == [[2, 2.1], [3]]


def test_without_axes_a_new_figure_is_made():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = plots.coefficients([1.0])
    assert pyplot.fignum_exists(ax.figure.number)
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plots.coefficient_paths([1, 2], np.ones((3, 2)), ax=ax), "coefs has 3 rows"),
        (lambda ax: plots.coefficients([1, 2], ["a"], ax=ax), "names has 1 entries"),
        (lambda ax: plots.cv_curve([1, 2], [1], ax=ax), "mean has 1 entries"),
        (lambda ax: plots.roc([1, 2], [1, 1], ax=ax), "both classes"),
        (lambda ax: plots.roc([1, 2], [1, 2], ax=ax), "only 0 and 1"),
    ],
)
def test_mismatched_arguments_are_named(ax, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ax)
