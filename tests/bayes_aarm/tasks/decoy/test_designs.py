"""In each design a planted effect is recovered, and a confounded null stays null."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.plots.maps import maps_plot
from bayes_aarm.tasks.decoy.effects import BASELINE, BETWEEN, GRID, WITHIN
from bayes_aarm.tasks.decoy.influence import BOXES, grid_design
from bayes_aarm.tasks.decoy.views import Analysis

# Without any decoy, A wins most of the first pair's trials and few of the second's.
PAIRS = np.array([[[0.9, 0.4], [0.3, 0.6]], [[0.6, 0.3], [0.4, 0.9]]])
SHARES = np.array([0.75, 0.25])
N = 120


def person(rng, pair, aim, effect):
    """`aim` is 1 for a decoy just under A, -1 for one under B, and 0 for none."""
    decoy = np.where(aim[:, None] == 0, np.nan, PAIRS[pair, (aim < 0).astype(int)] - 0.1)
    chance = SHARES[pair] + rng.uniform(-0.05, 0.05) + aim * effect / 2
    return ba.Choices(
        subject="s",
        trial=np.arange(len(pair)),
        options=np.concatenate([PAIRS[pair], decoy[:, None]], axis=1),
        available=np.column_stack([np.ones((len(pair), 2), int), aim != 0]),
        choice=1 * (rng.random(len(pair)) > chance),
        second=np.full(len(pair), -1),
    )


def within(rng, n):
    pair = rng.integers(2, size=N)
    return pair, np.where(rng.random(N) < 0.8, 1, -1) * (1 - 2 * pair)


def baseline(rng, n):
    pair = rng.integers(2, size=N)
    return pair, (1 - 2 * pair) * rng.integers(2, size=N)


def between(rng, n):
    return np.arange(N) % 2, np.full(N, 1 - 2 * (n % 2))


def between_with_other_pairs(rng, n):
    return np.where(rng.random(N) < 0.8, n % 2, 1 - n % 2), np.full(N, 1 - 2 * (n % 2))


def counterbalanced(rng, n):
    pair = np.arange(N) % 2
    return pair, (1 - 2 * pair) * (1 if n % 4 else -1)


def study(layout, effect, seed=0, n_people=40):
    rng = np.random.default_rng(seed)
    return [person(rng, *layout(rng, n), effect) for n in range(n_people)]


def attraction(people):
    analysis = Analysis(people)
    return analysis.designs["attraction"], analysis.view(analysis.trials.observed).effects[
        "attraction"
    ]


LAYOUTS = {
    within: WITHIN,
    baseline: BASELINE,
    between: BETWEEN,
    between_with_other_pairs: BETWEEN,
    counterbalanced: BETWEEN,
}


@pytest.mark.parametrize("effect", [0, 0.2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_design_is_named_and_gives_the_planted_effect(layout, effect):
    people = study(layout, effect)
    design, found = attraction(people)
    assert (design, found.n_subjects) == (LAYOUTS[layout], 40)
    assert found.n_trials == sum(data.has_decoy.sum() for data in people)
    assert abs(found.mean - effect) < 3.5 * found.error < 0.1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_reported_error_is_the_spread_over_studies(layout):
    found = [attraction(study(layout, 0.1, seed, 12))[1] for seed in range(30)]
    spread = np.sqrt(np.mean([(each.mean - 0.1) ** 2 for each in found]))
    assert spread / np.sqrt(np.mean([each.error**2 for each in found])) == pytest.approx(1, abs=0.4)


def test_on_the_grid_a_lean_to_a_is_no_effect_and_a_planted_one_is_found():
    rng = np.random.default_rng(0)
    grid = grid_design(False, 1000, rng)
    lean = grid.options[:, 2, 0] - grid.options[:, 2, 1]
    for size in (0, 0.1):
        people = [
            replace(grid, choice=1 * (rng.random(1000) > 0.7 + size * lean)) for _ in range(30)
        ]
        design, found = attraction(people)
        box = np.subtract.outer(np.arange(10), np.arange(10))[BOXES["attraction"]].mean() / 10
        assert (design, found.n_trials) == (GRID, 30 * 200)
        assert found.mean == pytest.approx(2 * size * box, abs=3.5 * found.error + 0.007)


def test_between_people_is_welchs_test_of_shares_in_the_files_own_names():
    people = study(between, 0.2)
    shares = np.array([np.mean(data.choice == 0) for data in people])
    expected = stats.ttest_ind(shares[::2], shares[1::2], equal_var=False)
    # For one of the pairs, this lab calls the option that is worse on attribute 1 a.
    flipped = (np.arange(N) % 2 == 1)[:, None, None]
    people = [
        replace(d, options=np.where(flipped, 0.7 * d.options[..., ::-1], d.options)) for d in people
    ]
    row = attraction(people)[1].row()
    assert (row["t"], row["df"], row["p"]) == pytest.approx(
        (expected.statistic, expected.df, expected.pvalue)
    )


def test_a_few_stray_trials_do_not_make_a_design_within_people():
    rng, people = np.random.default_rng(1), study(between, 0.2)
    pair, aim = between(rng, 0)
    people[0] = person(rng, pair, np.where(np.arange(N) == 0, -1, aim), 0.2)
    assert attraction(people)[0] == BETWEEN


def test_what_is_lacking_is_named():
    confounded = Analysis(study(lambda rng, n: (np.arange(N) % 2, 1 - 2 * (np.arange(N) % 2)), 0))
    assert set(confounded.designs.values()) == {None}
    assert "no pair of options" in confounded.trials.lacking("attraction")
    assert "no trial has such a decoy" in confounded.trials.lacking("compromise")
    one_sided = Analysis(study(lambda rng, n: (np.zeros(N, int), np.arange(N) % 2), 0.4))
    assert re.search(
        r"aimed at A, whose share they move by \+0\.(19|20|21)",
        one_sided.trials.lacking("attraction"),
    )


@pytest.mark.usefixtures("undrawn")
def test_a_map_of_varying_pairs_subtracts_its_baseline_or_warns():
    analysis = Analysis(study(baseline, 0))
    view = analysis.view(analysis.trials.observed)
    filled = ~np.isnan(view.maps).all(axis=0)
    assert np.argwhere(filled).tolist() == [[0, 6], [6, 0]]  # Just under B, and just under A.
    assert np.abs(view.maps[:, filled].mean(axis=0)).max() < 0.06
    people = {str(n): data for n, data in enumerate(study(within, 0, n_people=2))}
    results = ba.decoy_map(people, model=ba.Decoy("context-free"), workers=ba.Workers(1))
    assert "there is no baseline" in str(results.verdict)
    assert results.tables["effects"][["n_subjects", "n_trials", "design"]].values.tolist() == [
        [2, 2 * N, WITHIN]
    ]


def test_the_colour_bar_of_a_share_stays_within_0_and_1():
    shares = np.where(np.eye(10), 0.0, 0.9)
    figure = maps_plot({"": shares}, PAIRS[0], "", share=True)
    assert figure.axes[0].images[0].get_clim() == (0, 1)


def test_trials_without_a_decoy_have_their_own_row_in_the_predictive_check():
    data = study(baseline, 0, n_people=1)[0]
    check = (
        ba.fit(ba.Decoy("context-free"), data, sampler=ba.DEMCMC(iterations=40, burn_in=10))
        .person()
        .examined[0]
    )
    counted = {
        c: check.tallies[c, "Share of first choices", "A"].weight[0].sum() for c in check.axis
    }
    assert counted == {"": data.has_decoy.sum(), "no decoy": np.sum(~data.has_decoy)}
    assert "Decoy" not in check.axis["no decoy"]


def products():
    """Phones and flats, in their own units and directions, with the target between people."""
    rng, rows = np.random.default_rng(0), []
    sets = {
        "phone": ([8, 300], [4, 200], [-1, 20], "2"),
        "flat": ([90_000, 2], [150_000, 4], [9000, -0.5], "1"),
    }
    for subject, trial in np.ndindex(8, 12):
        name, target = ["phone", "phone", "flat"][trial % 3], "ab"[subject % 2]
        a, b, worse, less = sets[name]
        decoy = np.add(a if target == "a" else b, worse)
        rows.append(
            [
                subject,
                name,
                *a,
                *b,
                *decoy,
                rng.choice([target, "a", "b", "d"]),
                less,
                "asymmetric",
                target,
            ]
        )
    names = "subject item a_1 a_2 b_1 b_2 d_1 d_2 choice less_is_better effect target"
    return pd.DataFrame(rows, columns=names.split())


def test_each_product_gets_its_own_scale_and_direction():
    table = products()
    assert "--column product=NAME" in ba.read_choices(table).warnings[0]
    people = ba.read_choices(table, columns={"product": "item"})
    assert not people.warnings
    for name, less in {"phone": 2, "flat": 1}.items():
        alone = ba.read_choices(
            table[table["item"] == name].drop(columns="less_is_better"), less_is_better=[less]
        )
        np.testing.assert_array_equal(
            people["0"].options[people["0"].product == name], alone["0"].options
        )
    table.loc[5, "less_is_better"] = "both"
    with pytest.raises(ba.InputError, match="must agree"):
        ba.read_choices(table, columns={"product": "item"})


@pytest.mark.usefixtures("undrawn")
def test_labels_and_places_give_the_same_effect_through_the_command(run):
    table = products()
    told = table[table["choice"] != "d"]
    shares = (told["choice"] == "a").groupby([told["target"], told["subject"]]).mean()
    table.rename(columns={"effect": "kind", "target": "aim"}).to_csv("data.csv", index=False)
    line = "decoy-map data.csv --model context-free --jobs 1 --column product=item"
    for options, name in {
        "": "attraction",
        "--column effect=kind --column target=aim": "asymmetric",
    }.items():
        assert run(f"{line} {options}")[0] == 0
        (row,) = pd.read_csv("results/effects.csv").to_dict("records")
        assert (row["effect"], row["design"], row["n_trials"]) == (name, BETWEEN, len(told))
        assert row["mean"] == pytest.approx(shares["a"].mean() - shares["b"].mean())
    assert run("report results --jobs 1")[0] == 0
    assert run(f"{line} --column effect=kind")[0] == 2
    assert ba.read_choices(table)["0"].effect[0] == "asymmetric"


def test_the_error_for_an_unavailable_pick_offers_a_way_that_spares_the_other_picks(run):
    table = products().assign(unavailable=lambda t: np.where(t.index % 2, "d", ""))
    table.to_csv("data.csv", index=False)
    assert "--blank-unavailable" in run("check data.csv")[1]
    assert run("check data.csv --blank-unavailable")[0] == 0
    choices = np.concatenate(
        [d.choice for d in ba.read_choices(table, blank_unavailable=True).values()]
    )
    assert np.array_equal(choices == -1, table["choice"] == table["unavailable"])
    assert np.any(choices == 2)


def near_pairs(*cells, subject="s"):
    """A cell is (pair, aim, tens of trials). A wins 70% of pair 0 and 30% of pair 1."""
    pairs, rows = np.array([[[0.79, 0.39], [0.35, 0.75]], [[0.75, 0.35], [0.39, 0.79]]]), []
    for pair, aim, tens in cells:
        decoy = pairs[pair, int(aim < 0)] - 0.1 if aim else [np.nan] * 2
        picks = "aaaaaaabbb" if pair == 0 else "aaabbbbbbb"
        rows += [[subject, *pairs[pair].ravel(), *decoy, pick] for pick in picks * tens]
    return pd.DataFrame(
        rows, columns=["subject", "a_1", "a_2", "b_1", "b_2", "d_1", "d_2", "choice"]
    )


@pytest.mark.parametrize(
    ("design", "groups"),
    [
        (BASELINE, [[(0, 1, 1), (0, 0, 1), (1, -1, 1), (1, 0, 1)]]),
        (WITHIN, [[(0, 1, 4), (0, -1, 1), (1, 1, 1), (1, -1, 4)]]),
        (BETWEEN, [[(0, 1, 4), (1, 1, 1)], [(0, -1, 1), (1, -1, 4)]]),
        (None, [[(0, 1, 2), (1, -1, 2)]]),
        (None, [[(0, 1, 2)], [(1, -1, 2)]]),
        (None, [[(0, 1, 2), (1, -1, 2), (0, 0, 2)]]),
    ],
)
def test_a_difference_between_near_pairs_is_no_effect(design, groups):
    table = pd.concat(near_pairs(*cells, subject=n) for n, cells in enumerate(groups * 4))
    analysis = Analysis(list(ba.read_choices(table).values()))
    view = analysis.view(analysis.trials.observed)
    assert analysis.designs["attraction"] == design
    if design:
        assert view.effects["attraction"].mean == pytest.approx(0, abs=1e-9)
    if design == BASELINE:
        assert np.nanmax(np.abs(view.maps)) < 1e-9
