import math

import pytest

from recspark import Conventions, InputError
from recspark.checks import refusals
from recspark.checks.faults import Faults
from recspark.rankers import evaluated
from tests import local

SOUND = [(1, 0.5)], [(1, 1.0)]
FAULTS = {
    "a repeat": ([(1, 0.5), (1, 0.2)], [(1, 1.0)], "mrr", {"duplicates": "error"}, "duplicate"),
    "no score": ([(1, math.nan)], [(1, 1.0)], "mrr", {"invalid_scores": "error"}, "null or NaN"),
    "a huge grade": ([(1, 0.5)], [(1, 1e101)], "dcg@1", {}, "too large"),
    "an infinite gain": ([(1, 0.5)], [(1, 3600.0)], "ndcg@1", {"gain": "exponential"}, "too large"),
    "no probability": ([(1, 1.5)], [(1, 1.0)], "logloss", {}, "outside 0 to 1"),
    "an infinite score": ([(1, math.inf)], [(1, 1.0)], "rmse", {}, "missing or infinite"),
}


def refuse(users, label, rules):
    lists, truth = zip(*users, strict=True)
    batches = local.measure({"lists": lists, "truth": truth}, [label], Conventions(**rules))
    refusals.refuse(Faults().messages(local.total(Faults(), batches), "model", "the model"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rows_at_once", [1, 1000])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_its_users_and_the_first_of_them(monkeypatch, fault, rows_at_once):
    monkeypatch.setattr(evaluated, "ROWS_AT_ONCE", rows_at_once)
    *user, label, rules, message = FAULTS[fault]
    refuse([SOUND, SOUND], label, rules)
    with pytest.raises(InputError, match=f"{message}.* for 2 users, such as 1"):
        refuse([SOUND, user, SOUND, user], label, rules)
