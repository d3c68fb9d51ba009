"""A small seeded slice of the field trial. `python -m benchmarks.field` runs the whole of it."""

from benchmarks import field


def test_real_tables_give_no_fault():
    # Sampling random effects takes too long here.
    outcomes = list(field.trial(50, 101, largest=0, most_rows=2000, only=r"^(?!BayesianRidge.*\|)"))
    assert [f"{outcome.case}: {outcome.detail}" for outcome in outcomes if outcome.status == "fault"] == []
    assert sum(outcome.compared for outcome in outcomes) >= 15


def test_verdicts_on_real_tables_agree_with_their_tables():
    outcomes = list(field.comparisons(20, 103, most_rows=400))
    assert [f"{outcome.case}: {outcome.detail}" for outcome in outcomes if outcome.status == "fault"] == []
