"""The report says what happened, keeps users' text as text, and looks right in a browser."""

import base64
import html
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import riata
from riata.methods.data import prepare
from riata.report import comparison_report, fit_report

MARKUP = "<script>document.title='x'</script>"
NAMES = [MARKUP, "cost $a_b^$", "建筑面积", "a_very_long_name_" * 12]
COMMAND = ["riata", "fit", "my homes; 2.csv", "--target", "it's <y> $HOME"]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def homes():
    """Input row 3 has no response, row 18 is far off, and "twin" nearly repeats a column."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 4)), columns=NAMES)
    frame["twin"] = frame["建筑面积"] + 0.1 * rng.normal(size=120)
    frame["kind"] = ["<i>rare</i>"] * 3 + ["flat", "house", "barn"] * 39
    y = frame[NAMES].to_numpy() @ [3, -2, 2, 1] + 0.3 * rng.normal(size=120) + 20
    y[:3] += 6
    y[17] += 9
    y[2] = np.nan
    with pytest.warns(riata.DataWarning):
        return prepare(frame, y)


@pytest.fixture(scope="module")
def search(homes):
    return riata.cv_path(homes, cv=4, n_lambdas=20)


@pytest.fixture(scope="module")
def report(homes, search):
    return fit_report(
        search.best(),
        homes,
        title=f"{MARKUP}.csv",
        command=COMMAND,
        notices=[f"Left out {MARKUP}."],
        choice=["Chose the <lasso>."],
        candidates=search.mixtures(),
        search=search,
        held_out=search.out_of_fold(),
    )


def table_after(page, heading):
    """The cells of the first table under a heading, row by row."""
    body = (
        page[re.search(f"<h[23]>{heading}", page).end() :].split("<tbody>")[1].split("</tbody>")[0]
    )
    rows = [re.findall("<td[^>]*>(.*?)</td>", row) for row in body.split("</tr>")[:-1]]
    return [[html.unescape(cell) for cell in row] for row in rows]


def figure(page, label):
    return float(re.search(f"<dt>{label}</dt><dd>(.*?)%?</dd>", page)[1])


def pictures(page):
    return [base64.b64decode(data).decode() for data in re.findall('base64,(.*?)"', page)]


def test_users_text_is_escaped_on_the_page_and_in_its_pictures(report):
    assert html.escape(f"Left out {MARKUP}.") in report
    assert len(pictures(report)) == 5
    for part in [report, *pictures(report)]:
        assert "<script" not in part
        assert "<i>" not in part
    assert all(name in pictures(report)[2] for name in ("cost $a_b^$", "建筑面积", "&lt;script"))


def test_the_command_survives_a_shell(report):
    assert shlex.split(html.unescape(re.search("<pre>(.*)</pre>", report)[1])) == COMMAND


def test_the_worst_row_is_numbered_as_in_the_input_and_predicted_out_of_fold(report, homes, search):
    row, observed, predicted, _ = table_after(report, "Worst-fitted rows")[0]
    errors = homes.y - search.out_of_fold()
    assert row == "18"
    assert float(observed) == pytest.approx(homes.y[16], rel=1e-3)
    assert float(predicted) == pytest.approx(search.out_of_fold()[16], rel=1e-3)
    rmse = figure(report, "root mean squared error, out of fold")
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)


def test_rare_levels_and_correlated_columns_are_set_apart(report):
    assert "<i>rare</i>" in table_after(report, "Unreliable")[0][0]
    assert html.escape("Mostly from unreliable terms: 'kind'.") in report
    assert {row[1] for row in table_after(report, "Correlated groups")} == {"建筑面积", "twin"}


def test_a_logged_target_is_reported_in_its_own_units_and_in_sample_is_said():
    X = np.arange(12.0)[:, None]
    y = np.exp(0.1 * X[:, 0] + (X[:, 0] == 5))
    data = prepare(X, np.log(y))
    model = replace(riata.ols(data), log_target=True)
    page = fit_report(model, data, title="t", row_labels=list("abcdefghijkl"))
    row, *numbers = table_after(page, "Worst-fitted rows")[0]
    predicted = model.predict(X)[5]
    assert row == "f"
    assert list(map(float, numbers)) == pytest.approx([y[5], predicted, y[5] - predicted], rel=1e-3)
    assert "were used in the fit" in page


def test_rows_of_no_weight_or_never_held_out_are_not_blamed():
    X, y = np.arange(6.0)[:, None], np.array([50, 1, 2, 3.5, 4, -50])
    data = prepare(X, y, sample_weight=[1, 1, 1, 1, 1, 0])
    page = fit_report(riata.ols(data), data, title="t", held_out=[np.nan, 1, 2, 3, 4, 5])
    assert [row[0] for row in table_after(page, "Worst-fitted rows")] == ["4", "2", "3", "5"]


@pytest.mark.parametrize(("family", "cuts"), [("binomial", [0]), ("multinomial", [-0.5, 0.5])])
def test_classes_are_reported_by_label(family, cuts):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(90, 2))
    labels = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + 0.7 * rng.normal(size=90), cuts)]
    data = prepare(X, labels, family=family)
    model = riata.fit_path(data, lambdas=[0.02]).model(0)
    page = fit_report(model, data, title="t")
    chances = model.predict_proba(X)[np.arange(90), np.searchsorted(model.classes, labels)]
    worst = chances.argmin()
    row, observed, predicted, chance = table_after(page, "Worst-fitted rows")[0]
    assert (int(row), observed, predicted) == (worst + 1, labels[worst], model.predict(X)[worst])
    assert float(chance) == pytest.approx(chances[worst], rel=1e-3)
    wrong = 100 * np.mean(model.predict(X) != labels)
    assert figure(page, "misclassified, in sample") == pytest.approx(wrong, abs=0.05)


def test_the_null_model_gets_a_page(homes):
    page = fit_report(riata.fit_path(homes, lambdas=[1e6]).model(0), homes, title="t")
    assert "No column is kept." in page


def test_a_comparison_lists_every_method(homes):
    comparison = riata.compare(homes, methods=["ridge", "lasso"], cv=2, inner_cv=2)
    page = comparison_report(comparison, homes, title=MARKUP, command=COMMAND)
    rows = table_after(page, "What was chosen")
    assert [row[0] for row in rows] == ["ridge", "lasso"]
    assert [float(row[1]) for row in rows] == pytest.approx(comparison.table()["error"], rel=1e-3)
    assert "<script" not in page
    assert {row[1] for row in table_after(page, "Correlated groups")} == {"建筑面积", "twin"}


def test_in_a_browser_the_page_stands_alone_and_fits_the_window(report, tmp_path):
    chromium = next(
        filter(
            None, map(shutil.which, ["chromium", "chromium-browser", "chrome", "google-chrome"])
        ),
        None,
    )
    if chromium is None:
        pytest.skip("no Chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    file = tmp_path / "report.html"
    file.write_text(report, encoding="utf-8")
    requests, complaints = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        tab = browser.new_page()
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(file.as_uri())

        assert tab.title() == tab.inner_text("h1") == f"{MARKUP}.csv"
        assert set(NAMES) <= set(tab.locator("td").all_inner_texts())
        assert tab.inner_text("pre") == shlex.join(COMMAND)
        assert tab.evaluate("[...document.images].map(i => i.naturalWidth > 300)") == [True] * 5
        tab.click("nav >> text=To repeat this")
        assert tab.evaluate("scrollY") > 0
        for width in (1280, 380):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert not complaints
