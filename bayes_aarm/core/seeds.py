"""Seeds that depend on what a task is, and not on when or where it runs."""

import hashlib
import json

import numpy as np

from samplers.base.errors import require_count


def task_seed(seed: int, *identity: str | int) -> int:
    require_count("The seed", seed, 0)
    return int.from_bytes(hashlib.sha256(json.dumps([int(seed), *identity]).encode()).digest()[:16])


def generator(seed: int, *identity: str | int) -> np.random.Generator:
    return np.random.default_rng(task_seed(seed, *identity))
