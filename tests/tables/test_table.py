"""``rs.table``: its numbers, its labels, and users' text in every format."""

import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import ritstats as rs
from ritstats.tables.pseudo_r2 import pseudo_r2

ML = rs.LikelihoodRegressor
TEXTS = ["$10 to $20 & 5%_x", r"[1, 2): <b>\input{x}~^", "* #1 -- a|b"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=400), rng.integers(4, size=400)
    y = 3 + 0.5 * x + 0.3 * g + rng.normal(size=400)
    columns = {"x": x, "y": y, "pay_lo": np.floor(y), "pay_hi": np.floor(y) + 1}
    columns["g"] = pd.Categorical.from_codes(g, ["base", *TEXTS])
    return pd.DataFrame(columns).assign(firm=np.arange(400) % 40, w=rng.uniform(1, 2, 400))


@pytest.fixture(scope="module")
def fit(data):
    return ML("interval(pay_lo, pay_hi) ~ x + C(g)").fit(data)


@pytest.fixture(scope="module")
def marked(fit):
    return rs.table({TEXTS[0]: fit}, caption=TEXTS[1], notes=TEXTS[2] + "\x00\n")


def under(frame, label):
    return frame.iloc[frame.index.get_loc(label) + 1].tolist()


def test_every_kind_of_fit_lines_up_with_its_own_numbers(data, fit):
    lm = rs.LinearRegressor("y ~ x + g").fit(data)
    probit = rs.SemiparametricRegressor("interval(pay_lo, pay_hi) ~ x + g", model="probit").fit(
        data
    )
    ols = smf.ols("y ~ x + g", data).fit()
    pooled = rs.pool([ols, smf.ols("pay_lo ~ x + g", data).fit()])
    frame = rs.table([fit, lm, probit, ols, pooled]).to_frame()
    assert list(frame) == ["(1) pay", "(2) y", "(3) pay", "(4) y", "(5)"]
    estimates = [each.params_["x"] for each in (fit, lm, probit)]
    estimates += [ols.params["x"], pooled.loc["x", "estimate"]]
    errors = [
        *(each.bse_["x"] for each in (fit, lm, probit)),
        ols.bse["x"],
        pooled["std_error"]["x"],
    ]
    assert frame.loc["x"].tolist() == [f"{value:.3f}***" for value in estimates]
    assert under(frame, "x") == [f"({value:.3f})" for value in errors]
    assert all(frame.loc[f"g: {TEXTS[1]}"])
    assert frame.loc["Observations"].tolist() == ["400"] * 4 + [""]
    assert frame.loc["AIC"].iloc[0] == f"{fit.aic_:,.1f}"
    assert "*" not in frame.loc["Log(scale)"].iloc[0]


@pytest.mark.slow
def test_a_posterior_has_no_stars(data):
    fit = rs.BayesianRegressor("y ~ x", random_state=0).fit(data)
    frame = rs.table(fit, below="interval").to_frame()
    assert frame.loc["x"].item() == f"{fit.params_['x']:.3f}"
    assert under(frame, "x") == ["[{:.3f}, {:.3f}]".format(*fit.conf_int().loc["x"])]


def test_the_pseudo_r2_is_that_of_least_squares_on_the_unbracketed_outcome(data):
    wls = smf.wls("y ~ x + g", data, weights=data["w"]).fit()
    assert pseudo_r2(ML("y ~ x + g").fit(data, survey_weight="w")) == pytest.approx(wls.rsquared)
    x, noise = np.random.default_rng(1).normal(size=(2, 40_000))
    coarse = ML().fit(x[:, None], rs.simulate.brackets(x + noise, edges=[-np.inf, -1, 1, np.inf]))
    assert pseudo_r2(coarse) == pytest.approx(0.5, abs=0.01)
    logistic = ML("y ~ x", family="logistic").fit(data)
    explained = logistic.predict(data).var()
    expected = explained / (explained + (np.pi * logistic.scale_) ** 2 / 3)
    assert pseudo_r2(logistic) == pytest.approx(expected)
    assert pseudo_r2(ML("y ~ x", family="student_t", df=2).fit(data)) is None


def test_long_factors_designs_and_counts(data):
    weighted = ML("y ~ x + C(firm)").fit(data, survey_weight="w", cluster=data.index % 23)
    counted = ML("y ~ x").fit(data, sample_weight=np.full(400, 3))
    table = rs.table([weighted, counted])
    frame = table.to_frame()
    assert frame.loc["firm"].tolist() == ["Yes", "No"]
    assert frame.loc["Observations"].tolist() == ["400", "1,200"]
    assert frame.loc["Log-likelihood"].iloc[0] == ""
    assert "For (1) only: The rows have sampling weights. Clusters: 23." in table.notes


def test_options_choose_name_and_transform_rows(data, fit):
    labels = {"x": "Tenure", f"C(g)[T.{TEXTS[0]}]": "Low", "pay": "Wage", "g": "Band"}
    table = rs.table(fit, keep=["g", "x"], drop=["BIC", "Log(scale)"], labels=labels, below=None)
    frame = table.to_frame()
    assert list(frame.index[:5]) == ["Low", *(f"Band: {t}" for t in TEXTS[1:]), "Tenure", "Model"]
    assert list(frame) == ["(1) Wage"]
    assert "BIC" not in frame.index
    frame = rs.table(fit, exponentiate=True, level=0.9, digits=2, stars=[0.1]).to_frame()
    assert frame.loc["x"].item() == f"{np.exp(fit.params_['x']):.2f}*"
    assert under(frame, "x") == ["[{:.2f}, {:.2f}]".format(*np.exp(fit.conf_int(0.1).loc["x"]))]


def test_small_and_large_coefficients_keep_their_digits(data):
    scaled = data.assign(big=data["x"] * 1e4, small=data["w"] / 1e5)
    ols = sm.OLS(data["y"].to_numpy(), sm.add_constant(scaled[["big", "small"]].to_numpy())).fit()
    frame = rs.table(ols, stars=False).to_frame()
    assert frame.loc["x1"].item() == f"{ols.params[1]:.7f}"
    assert frame.loc["x2"].item() == f"{ols.params[2]:,.0f}"
    names = rs.table(ML("y ~ x * g + I(x**2)").fit(data)).to_frame().index
    assert {"x²", f"x × g: {TEXTS[1]}"} <= set(names)


def test_a_description_gets_a_column_for_each_statistic(data):
    found = rs.describe("np.exp(y) ~ g", data, ["mean", "gini"], level=0.8)
    frame = rs.table(found.round(9), digits=2).to_frame()
    assert list(frame) == ["mean", "gini"]
    assert frame.loc["base"].tolist() == [f"{v:.2f}" for v in found.loc["base", "estimate"]]
    frame = rs.table(found, digits=2, below="interval").to_frame()
    wider = rs.describe("np.exp(y) ~ g", data, "mean").iloc[0]
    assert under(frame, "base")[0] == f"[{wider['lower']:.2f}, {wider['upper']:.2f}]"


def test_slopes_of_the_scale_are_named_and_dropped_with_it(data):
    fit = ML("y ~ x + g", scale_formula="~ g").fit(data)
    rows = rs.table(fit, labels={"g": "Band", "Log(scale)": "Spread"}).to_frame().index
    assert {"Spread", *(f"Spread, Band: {text}" for text in TEXTS)} <= set(rows)
    rows = rs.table(fit, drop="Log(scale)").to_frame().index
    assert not rows.str.contains("scale").any()
    assert f"g: {TEXTS[0]}" in rows


def test_a_long_factor_counts_where_its_levels_are_listed(data):
    fits = [ML("y ~ x + C(firm)").fit(data), smf.ols("y ~ x + C(firm)", data).fit()]
    assert rs.table(fits, keep="x").to_frame().loc["firm"].tolist() == ["Yes", "Yes"]


def test_rows_of_ones_own(fit):
    add = {"Controls": [False, True], "Firms": [40, 1200], "Observations": [None, "all"]}
    frame = rs.table([fit, fit], add=add).to_frame()
    assert frame.loc[list(add)].to_numpy().tolist() == [
        ["No", "Yes"],
        ["40", "1,200"],
        ["400", "all"],
    ]


def test_marginal_effects_keep_their_errors_and_names(data, fit):
    effects = fit.marginal_effects(data)
    frame = rs.table(effects, digits=3).to_frame()
    assert list(frame.index[::2]) == list(effects.index)
    assert list(frame.iloc[1::2, 0]) == [f"({error:.3f})" for error in effects["std error"]]
    assert frame.loc["x"].item().endswith("***")


def test_numeric_groups_are_named(data):
    found = rs.describe("y ~ C(odd)", data.assign(odd=data["firm"] % 2), "mean")
    frame = rs.table(found, labels={"odd": "Odd"}, below=None).to_frame()
    assert list(frame.index) == ["Odd: 0", "Odd: 1"]


def test_opposite_signs_are_explained(data, fit):
    hazards = rs.SemiparametricRegressor("interval(pay_lo, pay_hi) ~ x").fit(data)
    assert hazards.params_["x"] < 0 < fit.params_["x"]
    assert "For (2) only: Under proportional hazards" in rs.table([fit, hazards]).notes[-1]


def test_a_dispersion_of_statsmodels_is_not_exponentiated(data):
    counts = data.assign(n=np.exp(data["y"]).round())
    results = smf.negativebinomial("n ~ x", counts).fit(disp=0)
    frame = rs.table(results, exponentiate=True, digits=3).to_frame()
    assert frame.loc["alpha"].item() == f"{results.params['alpha']:.3f}"
    assert frame.loc["x"].item() == f"{np.exp(results.params['x']):.3f}***"


def test_text_stays_text_in_html(marked):
    class Reader(HTMLParser):
        text, tags = "", ()

        def handle_starttag(self, tag, attributes):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    reader = Reader()
    reader.feed(marked._repr_html_())
    assert [reader.text.count(text) for text in TEXTS] == [2, 2, 2]
    assert "b" not in reader.tags
    assert "$10" not in marked.to_html()  # MathJax pairs dollar signs within one element


def test_text_stays_text_in_word(marked, tmp_path):
    docx = pytest.importorskip("docx")
    marked.to_docx(tmp_path / "table.docx")
    document = docx.Document(tmp_path / "table.docx")
    cells = [cell.text for cell in document.tables[0].columns[0].cells]
    assert cells[2:5] == [f"g: {text}" for text in TEXTS]
    assert TEXTS[2] in cells[-1]
    assert document.paragraphs[0].text.endswith(TEXTS[1])


def test_latex_is_escaped(marked, tmp_path):
    pytest.importorskip("maketables")
    text = marked.to_latex(tmp_path / "table.tex", label="tab:pay")
    assert (tmp_path / "table.tex").read_text("utf-8") == text
    assert text.count(r"\$10 to \$20 \& 5\%\_x") == 2
    assert r"\input" not in text
    greek = replace(marked, caption="μg/L, Δ and λ in Κρήτη").to_latex()
    assert r"$\mu$g/L, $\Delta$ and $\lambda$ in Κρήτη" in greek
    with pytest.raises(ValueError, match="label may hold"):
        marked.to_latex(label="a}b")


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs TeX")
def test_latex_compiles_and_prints_the_text(marked, tmp_path):
    packages = r"\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,makecell,threeparttable}"
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}{marked.to_latex()}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "a"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["pdftotext", "a.pdf", "-"], cwd=tmp_path, text=True)
    assert all(text in " ".join(printed.split()) for text in TEXTS)


def test_mistakes_are_named(data, fit):
    for fits, options, message in [
        ([], {}, "at least one"),
        (ML("y ~ x"), {}, "not fitted"),
        (rs.TreeRegressor(), {}, "cannot show a TreeRegressor"),
        (data, {}, "column called estimate"),
        (fit, {"keep": "z"}, "keep= has 'z', but the table has"),
        (fit, {"labels": {"z": "Z"}}, "labels= has 'z'"),
        (fit, {"add": {"Controls": "Yes"}}, "add= needs a list"),
        (fit, {"below": "se"}, "below must be"),
        (fit, {"stars": [5]}, "stars"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            rs.table(fits, **options)


def test_a_quantile_in_the_open_bracket_is_named_down_to_the_table():
    rows = rs.datasets.anes_income()
    formula, what = "interval(income_lo, income_hi) ~ 1", ["mean", "median", "p99"]
    fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(rows)
    for found in (fit.margins(what), rs.describe(formula, rows, what)):
        notes = " ".join(rs.table(found).notes)
        assert "Beyond 105,000, the last edge in the data" in notes
        assert "extrapolation: see p99." in notes
        assert "extrapolated:" not in notes
    assert "Beyond" not in repr(fit.margins("median"))


def test_ratios_of_two_fits_are_exponentiated_once_and_their_logs_again():
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=300)
    found = [
        rs.LikelihoodRegressor("t ~ arm", family="weibull")
        .fit({"t": rng.exponential(size=300) / hazard**arm, "arm": arm})
        .hazard_ratios()
        .rename({"arm": f"arm {hazard}"})
        for hazard in (0.3, 2, 40)
    ]

    def shown(frame, **options):
        return rs.table([frame], **options).to_frame().to_numpy().tolist()

    joined = pd.concat(found)
    assert shown(joined, exponentiate=True)[::2] == shown(joined)[::2]
    for each in found:
        assert shown(np.log(each), exponentiate=True) == shown(each, exponentiate=True)
