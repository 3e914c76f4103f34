"""The observation terms against enumeration, SciPy and their own simulators."""

import itertools
from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln, log_softmax, logsumexp

import bayes_aarm as ba
from bayes_aarm.core.parameters import Values
from bayes_aarm.models.aarm.variants import VARIANTS
from bayes_aarm.observations import BUILT_IN, links
from bayes_aarm.observations.dwell import draw_shares, log_dwell
from bayes_aarm.observations.fixations import FixationCounts, draw_counts, draw_in_turn, log_counts
from bayes_aarm.observations.links import STEADY_GAZE
from tests.support import random_trials

EXTRAS = ["scaling", "lapse", "gaze_lag", "gaze_lapse", "nu", "gaze_perseveration"]
USUAL = ("nu", "gaze_perseveration")
SHARES = np.array([0.62, 0.3, 0.08])


def splits(n, d=3):
    """Every way to split n fixations among d features."""
    heads = np.indices((n + 1,) * (d - 1)).reshape(d - 1, -1).T
    heads = heads[heads.sum(axis=1) <= n]
    return np.column_stack([heads, n - heads.sum(axis=1)])


def enumerated(n, shares, nu):
    counts = splits(n, len(shares))
    weights = nu * (counts @ np.log(shares) - gammaln(counts + 1).sum(axis=1))
    return counts, weights - logsumexp(weights)


def with_gaze(**gaze):
    n = len(next(iter(gaze.values())))
    return replace(random_trials(np.random.default_rng(0), n, fixations=False), **gaze)


def steady(data, shares, **given):
    """The gaze terms of an AARM learner whose attention stays at `shares`, compiled."""
    model = ba.AARM("unconstrained", "none", free=["lapse"])
    fixed = {"theta": 1, "gamma0": 0, "alpha0": shares, "lapse": 0}
    return model.pointwise(model.space(data).values(fixed | given), data)


@pytest.mark.parametrize("n", [1, 4, 9, 48, 49, 150, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("nu", [0.003, 0.4, 1.001, 7, 90, 20_000])
@pytest.mark.parametrize("shares", [SHARES, np.full(3, 1 / 3), np.array([1e-12, 0.5, 0.5 - 1e-12])])
def test_the_normaliser_equals_enumeration(n, nu, shares):
    counts, expected = enumerated(n, shares, nu)
    rows = [expected.argmax(), 0, len(counts) // 2]
    counts, expected = counts[rows], expected[rows]
    near = {"rtol": 1e-11, "atol": 1e-14 * max(nu, 1) * (10 + gammaln(n + 1))}
    np.testing.assert_allclose(
        steady(with_gaze(fixations=counts), shares, nu=nu)["fixations"][0], expected, **near
    )
    plain = log_counts(counts[:1], np.log([shares]), nu)
    np.testing.assert_allclose(plain, expected[:1], **near)


@pytest.mark.slow
@pytest.mark.parametrize(("d", "n"), [(1, 70), (2, 3), (2, 900), (6, 5), (6, 14)])
@pytest.mark.parametrize("nu", [0.01, 3, 500])
def test_the_normaliser_for_other_numbers_of_features(d, n, nu):
    shares = np.random.default_rng(d).dirichlet(np.ones(d))
    counts, expected = enumerated(n, shares, nu) if d > 1 else (np.array([[n]]), np.zeros(1))
    rows = np.resize(np.argsort(-expected), 4)
    data = replace(random_trials(np.random.default_rng(0), 4, d), fixations=counts[rows])
    found = steady(data, shares, nu=nu)["fixations"][0]
    np.testing.assert_allclose(found, expected[rows], rtol=1e-10, atol=1e-7)


@pytest.mark.parametrize("usual", [1, 9, 48])
@pytest.mark.parametrize("d", [2, 3, 8])
def test_the_normaliser_keeps_its_digits_on_both_sides_of_its_change_of_method(d, usual):
    rng = np.random.default_rng([d, usual])
    counts = rng.multinomial([1, 2, 7, 20, 48, *[usual] * 20], np.full(d, 1 / d))
    nu = np.geomspace(0.01, 2000, 240)
    log_shares = log_softmax(rng.normal(size=(240, d)) * 10 ** rng.uniform(-3, 1.5, (240, 1)), 1)
    places = {"nu": 0, STEADY_GAZE: slice(1, d + 1)}
    data = replace(random_trials(rng, len(counts), d), fixations=counts)
    found = FixationCounts().guessed(Values(np.column_stack([nu, log_shares]), places), data)
    expected = [log_counts(counts, log_shares[[k] * 25], nu[k]).sum() for k in range(240)]
    np.testing.assert_allclose(found, expected, 1e-10)


def test_lanes_that_need_different_normalisers_do_not_mix():
    data = with_gaze(fixations=np.random.default_rng(0).poisson([[1], [4], [15], [80]], (4, 3)))
    model = ba.AARM(free=["nu"], priors={"nu": "normal(2, 3)"})
    space = model.space(data)
    values, likelihood = space.prior_values(40), model.likelihood(data, space)
    alone = [likelihood(values.take([row]))[0] for row in range(40)]
    np.testing.assert_array_equal(likelihood(values), alone)


@pytest.mark.parametrize("last", [0, 3])
def test_the_sum_over_trials_with_all_sizes_of_count_equals_the_plain_one(last):
    means = np.array([[1], [0], [15], [330], [2], [40], [6], [last]])
    data, model = with_gaze(fixations=np.random.default_rng(0).poisson(means, (8, 3))), ba.AARM()
    values = model.space(data).prior_values(12)
    expected = np.nansum(list(model.plain_pointwise(values, data).values()), axis=(0, 2))
    np.testing.assert_allclose(model.likelihood(data, model.space(data))(values), expected, 1e-10)


@pytest.mark.parametrize("nu", [0.3, 5])
def test_simulated_counts_follow_the_enumeration(nu):
    counts, log_p = enumerated(5, SHARES, nu)
    log_share = np.broadcast_to(np.log(SHARES), (2, 20_000, 3))
    totals, rng = np.full(20_000, 5), np.random.default_rng(0)
    drawn = draw_counts(log_share, totals, np.array([1, nu]), rng)[1]
    found = (drawn[:, None] == counts).all(axis=2).sum(axis=0)
    assert found.sum() == 20_000
    tails = [
        stats.binom.cdf(found, 20_000, np.exp(log_p)),
        stats.binom.sf(found - 1, 20_000, np.exp(log_p)),
    ]
    assert np.min(tails) > 1e-5


def persevering_by_hand(counts, nu, strength):
    """Each trial's log probability, with the weight of every earlier trial written out."""
    found, earlier = [], []
    for own in counts:
        pull = sum(
            0.25 * 0.75**age * np.log((each + 0.5) / SHARES)
            for age, each in enumerate(reversed(earlier))
        )
        ways, log_p = enumerated(own.sum(), SHARES * np.exp(strength * pull), nu)
        found.append(log_p[(ways == own).all(axis=1)][0] if own.any() else np.nan)
        earlier += [own] * bool(own.any())
    return np.array(found)


@pytest.mark.parametrize(("nu", "strength"), [(1, 0.5), (6, 0.3), (0.4, -0.6), (40, 0.95)])
def test_gaze_perseveres_with_a_fading_average_of_earlier_trials(nu, strength):
    counts = np.random.default_rng(0).poisson([[0], [1], [0], [30], *[[1.2]] * 150], (154, 3))
    data, expected = with_gaze(fixations=counts), persevering_by_hand(counts, nu, strength)
    terms = {"nu": nu, "gaze_perseveration": strength}
    np.testing.assert_allclose(steady(data, SHARES, **terms)["fixations"][0], expected, 1e-9, 1e-9)
    model = ba.AARM("unconstrained", "none")
    values = model.space(data).values({"theta": 1, "gamma0": 0, "alpha0": SHARES} | terms)
    plain = model.plain_pointwise(values, data)["fixations"][0]
    np.testing.assert_allclose(plain, expected, 1e-9, 1e-9)
    places = {"nu": 0, "gaze_perseveration": 1, STEADY_GAZE: slice(2, 5)}
    guesser = Values(np.array([[nu, strength, *np.log(SHARES)]]), places)
    np.testing.assert_allclose(FixationCounts().guessed(guesser, data), np.nansum(expected), 1e-9)


def test_simulated_sequences_of_counts_follow_their_joint_probability():
    totals, n = np.array([2, 0, 1, 2]), 30_000
    shares, nu, strength = np.broadcast_to(np.log(SHARES), (n, 4, 3)), 3.0, 0.8
    drawn = draw_in_turn(
        shares, totals, np.full(n, nu), np.full(n, strength), np.random.default_rng(0)
    )
    ways = np.array(list(itertools.product(*(splits(total, 3) for total in totals))))
    p = np.exp([np.nansum(persevering_by_hand(way, nu, strength)) for way in ways])
    found = np.array([(drawn == way).all(axis=(1, 2)).sum() for way in ways])
    assert (found.sum(), p.sum()) == (n, pytest.approx(1))
    assert np.min([stats.binom.cdf(found, n, p), stats.binom.sf(found - 1, n, p)]) > 1e-5


def test_nu_fixed_at_one_leaves_perseveration_off_unless_it_is_asked_for():
    assert ba.AARM().free_terms == ba.GCM().free_terms == ("nu", "gaze_perseveration")
    assert ba.AARM(fixed={"nu": 1}).free_terms == ()
    assert ba.AARM(fixed={"nu": 4}).free_terms == ("gaze_perseveration",)
    asked = ba.AARM(fixed={"nu": 1}, free=["gaze_perseveration"])
    assert asked.free_terms == ("gaze_perseveration",)


def test_the_dwell_density_is_a_chance_to_look_times_a_dirichlet():
    looks, precision = 0.8, 9.0
    sets = np.array(list(itertools.product([0, 1], repeat=3)))[1:]
    dwell = sets * np.random.default_rng(0).gamma(3, 200, sets.shape)
    looked = 1 - np.exp(-looks * 3 * SHARES)
    chance = np.where(sets, looked, 1 - looked).prod(axis=1)
    expected = np.log(chance / chance.sum())
    for row, seen in enumerate(sets > 0):
        if seen.sum() > 1:
            own = dwell[row, seen] / dwell[row].sum()
            expected[row] += stats.dirichlet.logpdf(own, 1 + precision * SHARES[seen])
    log_share = np.log(np.tile(SHARES, (7, 1)))
    np.testing.assert_allclose(log_dwell(dwell, log_share, looks, precision), expected)
    for unit in (1, 1e-3):
        found = steady(with_gaze(dwell=unit * dwell), SHARES, looks=looks, precision=precision)
        np.testing.assert_allclose(found["dwell"][0], expected, rtol=1e-12)

    log_share, rng = np.broadcast_to(np.log(SHARES), (1, 40_000, 3)), np.random.default_rng(1)
    (drawn,) = draw_shares(log_share, np.array([looks]), np.array([precision]), rng)
    found = ((drawn[:, None] > 0) == sets).all(axis=2).sum(axis=0)
    assert stats.chisquare(found, 40_000 * chance / chance.sum()).pvalue > 1e-4
    pair = drawn[((drawn > 0) == [1, 1, 0]).all(axis=1), 0]
    assert stats.kstest(pair, stats.beta(*1 + precision * SHARES[:2]).cdf).pvalue > 1e-4


def test_each_term_does_what_its_equation_says():
    data, model = random_trials(np.random.default_rng(2), 30, k=3), ba.AARM()
    given = model.example(data)

    def path(**moved):
        values = model.space(data).values(given | moved)
        log_choice, log_share, attention = (part[0] for part in model.latent(values, data))
        return np.exp(log_choice), np.exp(log_share), attention

    choice, share, attention = path()
    np.testing.assert_allclose(path(lapse=0.2)[0], 0.8 * choice + 0.2 / 3)
    np.testing.assert_allclose(path(gaze_lapse=0.3)[1], 0.7 * share + 0.1)
    gaze = pd.DataFrame(attention).ewm(alpha=0.1, adjust=False).mean().to_numpy() ** given["theta"]
    np.testing.assert_allclose(path(gaze_lag=0.9)[1], gaze / gaze.sum(axis=1, keepdims=True))
    scaled, _, unchanged = path(scaling=2.5)
    np.testing.assert_allclose(unchanged, attention)
    np.testing.assert_allclose(scaled[-1], choice[-1] ** 2.5 / np.sum(choice[-1] ** 2.5))
    np.testing.assert_allclose(scaled[:2], 1 / 3)  # At most one category has been seen.


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(VARIANTS)),
    st.sampled_from(links.LINKS),
    st.sets(st.sampled_from(EXTRAS), min_size=1),
    st.booleans(),
)
def test_the_compiled_terms_agree_with_the_plain_ones(seed, variant, link, free, dwell):
    rng = np.random.default_rng(seed)
    data = random_trials(rng, 12, k=3, repeats=True)
    if dwell:
        data = replace(data, fixations=None, dwell=data.fixations * rng.random((12, 3)))
    model = ba.AARM(variant, "none", link, free=sorted(free - {"nu"} if dwell else free))
    space = model.space(data)
    values = space.constrain(space.sample_prior(rng, 2))
    found, plain = model.pointwise(values, data), model.plain_pointwise(values, data)
    assert list(found) == ["choices", "dwell" if dwell else "fixations"]
    for kind, expected in plain.items():
        np.testing.assert_allclose(found[kind], expected, rtol=1e-8, atol=1e-9)
    total = np.nansum(list(plain.values()), axis=(0, 2))
    np.testing.assert_allclose(model.likelihood(data, space)(values), total, rtol=1e-9)


def test_a_model_with_terms_contains_the_one_without():
    data, small, large = (
        random_trials(np.random.default_rng(3)),
        ba.AARM("lasso"),
        ba.AARM(free=EXTRAS),
    )
    given = small.example(data)
    assert {name: given[name] for name in given.keys() & {*EXTRAS}} == {
        "nu": 1,
        "gaze_perseveration": 0,
    }
    expected = small.log_likelihood(given, data)
    assert large.log_likelihood(large.embed(small, given), data) == pytest.approx(expected, 1e-12)
    assert ba.AARM().embed(large, large.example(data)) is None
    assert ba.AARM(fixed={"nu": 1}).embed(ba.AARM(fixed={"nu": 3}), given) is None
    assert ba.GCM().embed(ba.GCM(fixed={"nu": 1}), {"c": 2}) == {
        "c": 2,
        "nu": 1,
        "gaze_perseveration": 0,
    }
    assert ba.GCM(free=["nu"]).embed(ba.Prototype(), {"c": 2}) is None


def test_a_value_for_a_term_that_is_not_free_is_used():
    data = random_trials(np.random.default_rng(4))
    given = ba.AARM(fixed={"nu": 1}).example(data)
    found = [
        ba.AARM(fixed={"nu": 1}).log_likelihood(given | {"nu": 4}, data),
        ba.AARM(fixed={"nu": 4}).log_likelihood(given, data),
        ba.AARM().log_likelihood(given | {"nu": 4}, data),
    ]
    assert found[0] == found[1] == found[2] != ba.AARM().log_likelihood(given, data)


def test_models_offer_only_the_terms_that_they_can_use():
    data = random_trials(np.random.default_rng(5))
    assert ba.Guessing(fixed={"nu": 1}).space(data).names == ()
    assert ba.Guessing().freeing(EXTRAS).space(data).names == USUAL
    assert ba.GCM(fixed={"lapse": 0.1}).freeing(EXTRAS).free_terms == ("gaze_lapse", *USUAL)
    assert ba.ALCOVE().free_terms == ("gaze_lapse", *USUAL)
    assert "nu" not in ba.SUSTAIN(free=["nu"]).space(replace(data, fixations=None)).names
    assert "Conway" not in ba.AARM(fixed={"nu": 1}).describe(data)
    assert "own: the steadiness of Conway-Maxwell-multinomial" in ba.AARM().describe(data)
    with pytest.raises(ba.InputError, match="scaling"):
        ba.ALCOVE(free=["scaling"]).space(data)
    with pytest.raises(ba.InputError, match="nu is for fixation counts"):
        ba.AARM(free=["nu"]).space(replace(data, fixations=None, dwell=data.fixations))
    with pytest.raises(ba.InputError, match="--dwell"):
        ba.AARM(free=["nu"]).target(replace(data, fixations=data.fixations * 4000))


def test_guessing_is_uniform():
    data = random_trials(np.random.default_rng(6), k=3)
    expected = np.log(1 / 3) * np.sum(data.choice >= 0)
    expected += sum(stats.multinomial.logpmf(k, k.sum(), [1 / 3] * 3) for k in data.fixations)
    assert ba.Guessing().log_likelihood({}, data) == pytest.approx(expected)


def test_dwell_times_are_read_simulated_and_written():
    rng, names = np.random.default_rng(7), ["dwell1", "dwell2", "dwell3"]
    counted = random_trials(rng, 40)
    table = counted.to_frame()
    table[names] = counted.fixations * rng.gamma(4, 60, (40, 3))
    assert ba.read_trials(table)["s"].fingerprint() == counted.fingerprint()
    data = ba.read_trials(table, dwell=names)["s"]
    assert data.fixations is None
    shares = BUILT_IN["dwell"].curves(data)["Dwell share"].values()
    np.testing.assert_allclose(sum(hits for hits, _ in shares), data.dwell.any(axis=1))
    assert not data.only(np.arange(40) < 20).dwell[20:].any()

    run = ba.simulate(ba.AARM(), design=data)
    np.testing.assert_allclose(run.data.dwell.sum(axis=1), data.dwell.sum(axis=1))
    assert "gaze_share[x1]" in run.latent
    again = ba.read_trials(run.data.to_frame(), dwell=names)["simulated"]
    assert again.fingerprint() == run.data.fingerprint() != data.fingerprint()

    for options, message in [
        ({"dwell": names[:2]}, "do not match the features"),
        ({"dwell": names[::-1]}, "--dwell dwell1,dwell2,dwell3"),
        ({"dwell": names, "fixations": ["fix1", "fix2", "fix3"]}, "replace fixation counts"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            ba.read_trials(table, **options)
    with pytest.raises(ba.InputError, match="column dwell2: found '-5"):
        ba.read_trials(table.assign(dwell2=-5), dwell=names)


@pytest.mark.slow
def test_everyone_in_a_study_shares_one_compiled_type():
    rng, model = np.random.default_rng(8), ba.AARM("sum-to-one", free=["nu"])
    people = [random_trials(rng, 20), random_trials(rng, 31, k=3, repeats=True, fixations=False)]
    kernels = [model.compiled(data, model.space(data)) for data in people]
    assert len({(each.function, numba.typeof(each.data)) for each in kernels}) == 1
    for data, each in zip(people, kernels, strict=True):
        values = model.space(data).prior_values(5)
        expected = np.nansum(list(model.plain_pointwise(values, data).values()), axis=(0, 2))
        np.testing.assert_allclose(each.function(each.data, values.matrix), expected, rtol=1e-8)


@pytest.mark.parametrize("nu", [1e6, 1e12, 1e20, 1e300])
def test_a_huge_nu_shares_all_probability_among_the_evenest_splits(nu):
    data = random_trials(np.random.default_rng(0))
    data = replace(data, fixations=np.tile([2, 1, 1], (len(data), 1)))
    expected, model = -np.log(3), ba.Guessing(free=["nu"])
    tuned = model.pointwise(model.space(data).values({"nu": nu}), data)["fixations"]
    np.testing.assert_allclose(tuned, expected, atol=1e-6)
    even = np.full((len(data), 3), -np.log(3))
    np.testing.assert_allclose(log_counts(data.fixations, even, nu), expected, atol=1e-6)
    drawn = draw_counts(even[None], np.full(len(data), 4), np.array([nu]), np.random.default_rng(0))
    assert (np.sort(drawn, axis=2) == [1, 1, 2]).all()


@pytest.mark.parametrize("kind", [ba.AARM, ba.ALCOVE, ba.SUSTAIN, ba.GCM, ba.Prototype])
def test_no_value_however_far_out_gives_a_probability_over_one(kind):
    rng = np.random.default_rng(0)
    data = random_trials(rng)
    target = (
        kind().freeing(EXTRAS).target(replace(data, fixations=np.tile([2, 1, 1], (len(data), 1))))
    )
    points = target.sample_prior(rng, 5000)
    far = rng.choice([-1, 1], points.shape) * 10 ** rng.uniform(1, 2.85, points.shape)
    with np.errstate(all="ignore"):
        found = target.log_likelihood(np.where(rng.random(points.shape) < 0.4, far, points))
    assert np.nanmax(found) < 0
