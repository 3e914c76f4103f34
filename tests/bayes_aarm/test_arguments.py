import pytest

import bayes_aarm as ba
import recovery
from tests.support import SMALL, learner

DATA = learner()


@pytest.mark.parametrize(
    "call",
    [
        lambda: ba.fit("lasso", DATA),
        lambda: ba.fit(SMALL, DATA, sampler="de"),
        lambda: ba.fit_all(SMALL, {"s": DATA}, workers=1),
        lambda: ba.fit_all("lasso", {"s": DATA}),
        lambda: ba.simulate("lasso"),
        lambda: ba.compare(["lasso", "ridge"], {"s": DATA}),
        lambda: ba.compare(SMALL, {"s": DATA}),
        lambda: ba.compare([SMALL], {"s": DATA}, method="loo", sampler="de"),
        lambda: ba.select_models([[1, 2], [2, 4]]),
        lambda: recovery.recover_many(SMALL, 2, {"theta": 1}),
        lambda: recovery.calibrate(SMALL, 2, "shepard-1", sampler="de"),
    ],
)
def test_an_argument_of_the_wrong_kind_gets_an_example(call):
    with pytest.raises(ba.InputError, match="must be like"):
        call()
