import pytest

from recspark import ConfigError
from recspark.metrics import parse_metrics


def test_metrics_keep_their_order_and_count_once():
    parsed = parse_metrics(["recall@5", "mrr", "recall@5", "mrr@3"])
    assert [metric.label for metric in parsed] == ["recall@5", "mrr", "mrr@3"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["ncdg@10"], "Did you mean 'ndcg@10'"),
        (["NDCG@10"], "Did you mean 'ndcg@10'"),
        (["hitrate@5"], "Did you mean 'hit_rate@5'"),
        (["ndcg"], "needs a cut-off"),
        (["gauc@5"], "takes no cut-off"),
        (["ndcg@0"], "whole number"),
        (["ndcg@1.5"], "whole number"),
        ([], "empty"),
    ],
)
def test_a_wrong_name_says_what_to_write(labels, message):
    with pytest.raises(ConfigError, match=message):
        parse_metrics(labels)
