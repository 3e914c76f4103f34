"""How a learner's state becomes each kind of data."""

from bayes_aarm.observations.choices import ChoiceObservation, RankedPairs
from bayes_aarm.observations.dwell import DwellTimes
from bayes_aarm.observations.fixations import FixationCounts

BUILT_IN = {
    each.kind: each for each in (ChoiceObservation(), RankedPairs(), FixationCounts(), DwellTimes())
}
