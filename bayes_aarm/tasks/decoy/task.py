"""Choices with a decoy as a `Task`."""

from functools import partial

from bayes_aarm.core.task import Task
from bayes_aarm.tasks.decoy.choices import Choices
from bayes_aarm.tasks.decoy.influence import grid_design
from bayes_aarm.tasks.decoy.reader import read_choices

_DESIGNS = {
    "decoy-grid": (partial(grid_design, True), 1000),
    "decoy-grid-first-choices": (partial(grid_design, False), 1000),
}
DECOY = Task(Choices, read_choices, _DESIGNS)
