import pytest

import recspark as rs
from recspark.io.time_patterns import parse_pattern
from recspark.splits.windows import Windows


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("dd/mm/yyyy", '"dd/MM/yyyy"'),
        ("mm/dd/yyyy HH:mm", '"MM/dd/yyyy HH:mm"'),
        ("HH:mm dd/mm/yyyy", '"HH:mm dd/MM/yyyy"'),
        ("YYYY-MM-DD", '"yyyy-MM-dd"'),
        ("yyyy-MM-dd HH:MM:SS", '"yyyy-MM-dd HH:mm:ss"'),
        ("yyyy-MM-ddTHH:mm", "\"yyyy-MM-dd'T'HH:mm\""),
        ("%Y-%m-%d", '"yyyy-MM-dd"'),
        ("%Y-%m-%dT%H:%M:%S", "\"yyyy-MM-dd'T'HH:mm:ss\""),
        ("yyyy-ww", "the letter 'w'"),
        ("dd/MM", "lacks the year"),
        ("yyyy-dd", "or the month"),
    ],
)
def test_a_pattern_that_misleads_is_refused_with_the_one_to_use(given, advice):
    with pytest.raises(rs.ConfigError) as raised:
        parse_pattern(given)
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("given", "zone"),
    [
        *((plain, None) for plain in ("yyyy", "yyyy-DDD", "yyyyMMddHHmmss", "MMM d, yyyy h:mm a")),
        ("yyyy-MM-dd HH:mm:ss.SSSXXX", None),
        ("yyyy-MM-dd HH:mm:ssZ", None),
        ("yyyy-MM-dd-01", None),
        ("yyyy-MM-dd HH:mm 'GMT'", "UTC"),
        ("yyyy-MM-dd'T'HH:mm'+01:00'", "+01:00"),
    ],
)
def test_a_sound_pattern_stays_and_its_literal_zone_is_found(given, zone):
    assert (parse_pattern(given).text, parse_pattern(given).zone) == (given, zone)


def test_a_cutoff_with_an_offset_and_no_time_is_its_midnight():
    def cutoff(text):
        return Windows.around(text, None, "UTC", None, None).cutoff.isoformat()

    assert cutoff("2024-03-01+01:00") == "2024-02-29T23:00:00+00:00"
    with pytest.raises(rs.ConfigError, match="2024-03-01T00:00-05:00"):
        cutoff("2024-03-01-05:00")
