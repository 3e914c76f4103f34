"""Category learning as a `Task`."""

from bayes_aarm.core.task import Task
from bayes_aarm.tasks.category.designs import DESIGNS
from bayes_aarm.tasks.category.reader import read_trials
from bayes_aarm.tasks.category.trials import Trials

CATEGORY = Task(Trials, read_trials, DESIGNS)
