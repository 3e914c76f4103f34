"""A group's model and sampler, in sentences for a paper's methods section."""

from bayes_aarm.plots import style
from bayes_aarm.pooling.structure import GroupModel
from samplers.analysis.diagnostics import MAX_R_HAT
from samplers.hierarchy import Hierarchical


def model_sentences(structure: GroupModel) -> str:
    model, space = structure.model, structure.space
    described = list(dict.fromkeys(model.describe(data) for data in structure.people.values()))
    owners = style.owners(space)
    scales = dict.fromkeys(owners[name].scale.describe(owners[name].name) for name in space.names)
    said = [
        f"The model was {described[0]}.",
        *(f"For some people it was instead {text}." for text in described[1:]),
        f"It was fitted to everyone at once, on these unconstrained scales: {', '.join(scales)}.",
    ]
    if len(structure.sequences) > len(structure.subjects) and model.learns:
        said.append(f"Learning started afresh in each of {len(structure.sequences)} sequences.")
    said += _pooling(structure) + _effects(structure)
    if fixed := [p.describe() for p in space.shown if p.fixed]:
        said.append(f"Fixed values were: {'; '.join(fixed)}.")
    said.append(f"Priors, with normal(mean, sd), were: {'; '.join(structure.describe())}.")
    return " ".join(said)


def _pooling(structure: GroupModel) -> list[str]:
    if structure.shared == structure.space.names:
        return ["Every parameter was shared, so one parameter set served everyone."]
    said = ["Each person's values were drawn from normal distributions with unknown means and sds."]
    said += [f"{', '.join(block)} could correlate across people." for block in structure.correlated]
    if structure.shared:
        said.append(f"Everyone shared one value of {', '.join(structure.shared)}.")
    return said


def _effects(structure: GroupModel) -> list[str]:
    if not structure.effects:
        return []
    formulas = "; ".join(f"{name} ~ {own.formula}" for name, own in structure.effects.items())
    predictors = [p for own in structure.effects.values() for p in own.predictors]
    said = [
        f"The effects were: {formulas}.",
        *dict.fromkeys(p.describe() for p in predictors),
        "Factors had orthonormal sum-to-zero contrasts, scaled so that the difference between any "
        "two levels had the prior of one coefficient.",
    ]
    if any(q.statistic == "tau" for q in structure.quantities):
        said.append("Within-person effects varied between people, with the sd tau.")
    return said


def sampler_sentences(sampler: Hierarchical) -> str:
    return (
        f"The posterior was sampled with {sampler.describe()}. It counted as converged when every "
        f"group-level quantity had a rank-normalised split R-hat under {MAX_R_HAT} and bulk and "
        f"tail effective sample sizes of at least {sampler.min_ess} (Vehtari, Gelman, Simpson, "
        "Carpenter & Bürkner 2021), no chain was stuck, and the ensembles agreed."
    )
