import re
from pathlib import Path

import pandas as pd

from bayes_aarm.reports import page
from bayes_aarm.reports.glossary import Glossary, terms
from bayes_aarm.reports.headings import heading
from bayes_aarm.reports.page import Section, Table, Verdict

ROOT = Path(__file__).parents[3]


def linked(text):
    return [(piece, term.name) for piece, term in Glossary().split(text) if term]


def written(folder, found, *sections):
    page.write(folder / "report.html", "A title", found, Verdict(True, "Good."), sections)
    return (folder / "report.html").read_text("utf-8")


def test_a_report_defines_just_the_terms_that_it_links_once_in_each_section(tmp_path):
    table = Table(pd.DataFrame({"ess_bulk": [500.0], "subject": "shrinkage"}), "Priors, a prior.")
    html = written(tmp_path, "The prior and R-hat.", Section("Estimates", [table]))
    links = re.findall(r'href="#term-(.*?)"', html)
    assert links == ["prior", "r-hat", "prior", "effective-sample-size"]
    assert re.findall(r'id="term-(.*?)"', html) == ["effective-sample-size", "prior", "r-hat"]
    assert "Glossary" not in written(tmp_path, "Nothing to explain.")


def test_a_users_text_stays_text_around_a_link(tmp_path):
    html = written(tmp_path, '<i>prior</i> & "<b>" prıor ſampler')
    assert (
        '&lt;i&gt;<a class="term" href="#term-prior">prior</a>&lt;/i&gt; &amp; &#34;&lt;b' in html
    )


def test_the_longest_spelling_wins_and_options_and_files_are_left_alone():
    assert linked("A prior-data conflict.") == [("prior-data conflict", "Prior sensitivity")]
    assert linked("Posterior predictive HDIs") == [
        ("Posterior predictive", "Predictive check"),
        ("HDIs", "Credible interval"),
    ]
    assert linked("Use --prior or --min-ess, see classes.csv and draws/a.h5, or a model.") == []


def test_each_technical_column_is_explained():
    columns = (
        "hdi_low mcse_mean r_hat ess_tail ensemble_z bic elpd_loo cv_log_likelihood search_se "
        "pareto_k log_bayes_factor natural_median rmse contraction protected_exceedance contender "
        "shrinkage modes runaway evaluations information reliability"
    )
    assert [name for name in columns.split() if not Glossary().of_heading(heading(name))] == []


def test_each_spelling_has_one_term_and_each_term_is_used_by_the_product():
    spellings = [word.lower() for term in terms() for word in (term.name, *term.also)]
    assert len(set(spellings)) == len(spellings)
    glossary = Glossary()
    for folder in ("bayes_aarm/reports", "bayes_aarm/models", "recovery"):
        for path in (ROOT / folder).rglob("*.py"):
            glossary.split(" ".join(re.findall(r'"[^"\n]+"', path.read_text("utf-8"))))
    assert glossary.used() == list(terms())
