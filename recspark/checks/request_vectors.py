"""Whether a model's vectors for requests are for those of the truth."""

from collections.abc import Iterator

from recspark.checks.base import Evidence, refusal


@refusal
def vectors_for_other_requests(evidence: Evidence) -> Iterator[str]:
    """If the truth has none of a model's requests, every list would be empty and score 0."""
    model, counts = evidence.model, evidence.counts
    if not model.has_vectors or not evidence.run.has_requests or counts["lists_in_both"]:
        return
    has_requests = "request" in model.tables[0].read_as
    if has_requests and counts["lists_served"] and counts["lists_with_truth"]:
        users = model.tables[0]
        yield (
            f"{users.label} has vectors for {counts['lists_served']:,} requests, and the truth has "
            f"none of them. Check that both have the same ids of users and, in "
            f"{users.columns.request!r}, of requests, and that they are from the same split."
        )
