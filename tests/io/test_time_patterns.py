import pytest

import recspark as rs
from recspark.io.text.time_patterns import parse_pattern
from recspark.splits.windows import Windows


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("dd/mm/yyyy", "mm, the minutes"),
        ("mm/dd/yyyy HH:mm", "mm, the minutes"),
        ("HH:mm dd/mm/yyyy", "mm, the minutes"),
        ("yyyy-mm-dd HH:MM", "mm, the minutes"),
        ("YYYY-MM-DD", "the letter 'Y'"),
        ("yyyy-MM-DD", "DD, the day of the year"),
        ("yyyy-MM-dd HH:MM:SS", "MM, the month"),
        ("yyyy-MM-dd HH:mm:SS", "SS, a fraction"),
        ("yyyy-MM-ddTHH:mm", "the letter 'T'"),
        ("%Y-%m-%d", "strftime"),
        ("%Y-%m-%dT%H:%M:%S", "strftime"),
        ("yyyy-DD", "or the month"),
        ("yyyy-ww", "the letter 'w'"),
        ("dd/MM", "lacks the year"),
        ("yyyy-dd", "or the month"),
    ],
)
def test_a_pattern_that_misleads_is_refused_with_the_cause(given, cause):
    with pytest.raises(rs.ConfigError, match=f"time_format.*{cause}.*Give a Spark pattern"):
        parse_pattern(given)


def test_hours_without_am_or_pm_run_to_24():
    assert parse_pattern("d.M.yyyy hh'h'mm").text == "d.M.yyyy HH'h'mm"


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
