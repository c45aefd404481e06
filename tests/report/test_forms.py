"""What every form of a report leads with, and what none may hold."""

import json
from dataclasses import replace
from datetime import date

import pytest

from recspark.gates.history import NO_HISTORY
from recspark.report import Report
from recspark.report.files import FORMS
from recspark.spec.tables import CauseRow, CheckRow, Outcome, Tables, verdict_of
from tests.gates.nights import row, rows

PASSED = Outcome("A floor", "pass", "It holds.")


def report(tables, *gates):
    conventions = {"population": "with_truth", "duplicates": None, "unlisted": "rejected"}
    return Report(tables, [], conventions, date(2024, 1, 1), verdict=verdict_of(gates), gates=gates)


@pytest.mark.parametrize("form", FORMS)
def test_no_form_names_a_single_user(form):
    metrics = rows(germany=(40, 20), spain=(40, 20), annland=(1, 1))
    metrics += [row("mail", name, 1, 1) for name in ("ann", "ann: b, c", "ann (d)")]
    evidence = "mail = ann: b, c: It is 1. mail = annette: It has gone. land = france: So has it."
    earlier = {("mail", "annette"): 1, ("land", "france"): 30}
    gate = Outcome("A band", "inconclusive", evidence, segment="mail", segment_value="ann")
    gate = gate._replace(groups=[("mail", "ann"), ("mail", "annette")])
    message = "mail = ann (d) went from 0% of the lists (0). land = annland accounts for 9% of it."
    causes = [
        CauseRow("2023-12-31", None, "m", "mix", "hit_rate@5", 0, None, None, message, message)
    ]
    checks = [CheckRow("m", "lists_lost", 1, 1, "warning", "For mail = ann, the share fell.")]
    content = report(Tables(metrics, checks, causes=causes), gate)
    text = replace(content, earlier_sizes=earlier).render(form)
    assert not any(part in text for part in ("= ann", '"ann', ">ann", "| ann", "b, c", "(d)"))
    assert all(part in text for part in ("germany", "france", "It has gone", "the share fell"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gone", ["zoe@mail.org", "germany zoe", "j. zoe: (b), c", "zoe\nb"])
@pytest.mark.parametrize("is_stored", [True, False])
def test_a_value_that_only_an_earlier_run_had_is_shown_if_it_was_shared(form, gone, is_stored):
    """All of tonight's values are shared, so nothing in tonight's rows hints at a single user."""
    sentence = f"land = france has left; land = {gone} too, unlike land = spain."
    gate = Outcome("A band", "fail", sentence, segment="land", segment_value=gone)
    causes = [CauseRow("2023-12-31", None, "m", "mix", "hit_rate@5", 0, None, None, sentence)]
    checks = [CheckRow("m", "segments_lost", 1, 1, "warning", sentence)]
    tables = Tables(rows(germany=(40, 20), spain=(40, 20)), checks, causes=causes)
    earlier = {("land", "france"): 30, ("land", "spain"): 1}
    if is_stored or gone.startswith("germany"):
        earlier["land", gone] = 1
    text = replace(report(tables, gate), earlier_sizes=earlier, cautions=[sentence]).render(form)
    assert "zoe" not in text
    assert all(part in text for part in ("land = france has left", "land = spain"))


@pytest.mark.parametrize("form", FORMS)
def test_an_error_comes_before_the_gates(form):
    checks = [CheckRow("m", "lists_after_cutoff", 1, 1, "error", "They are late.")]
    gate = PASSED._replace(verdict="inconclusive")
    text = report(Tables(rows(de=(40, 20)), checks), gate).render(form)
    assert text.index("No decision can rest on the values of m") < text.index("A floor")


def test_a_gate_that_compared_nothing_is_not_shown_as_a_pass():
    alone = report(Tables(rows(de=(40, 20)), []), NO_HISTORY)
    assert "No verdict: nothing was compared" in alone.render(".html")
    assert "**not compared**" in alone.render(".md")
    assert json.loads(alone.render(".json"))["verdict"] is None
    both = replace(alone, gates=[PASSED, NO_HISTORY], verdict="pass")
    assert "Ship, but 1 of 2 conditions compared nothing" in both.render(".html")
