import pytest

from recspark.spec.keys import MetricKey


@pytest.mark.parametrize(
    ("label", "key"),
    [
        ("auc", MetricKey("auc")),
        ("ndcg[objective=click]@10", MetricKey("ndcg", 10, objective="click")),
        ("ips[clip=2.50]", MetricKey("ips", options=(("clip", "2.50"),))),
        ("recall[brand=a,b=c]@5]@3", MetricKey("recall", 3, item_group=("brand", "a,b=c]@5"))),
        (
            "recall[brand=x][objective=buy]@3",
            MetricKey("recall", 3, item_group=("brand", "x"), objective="buy"),
        ),
        ("channel_recall[channel=a,b]", MetricKey("channel_recall", channel="a,b")),
    ],
)
def test_a_name_and_its_parts_give_each_other(label, key):
    assert (MetricKey.parse(label), str(key)) == (key, label)
