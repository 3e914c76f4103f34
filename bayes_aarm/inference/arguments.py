"""The sampler that public functions use unless they are given one."""

from samplers import Tempered
from samplers.base.errors import require_kind
from samplers.run import Sampler


def sampler_or_default(sampler: Sampler | None) -> Sampler:
    sampler = Tempered() if sampler is None else sampler
    require_kind("sampler", sampler, Sampler, "ba.Tempered() or ba.DEMCMC()")
    return sampler
