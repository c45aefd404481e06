import io
from contextlib import redirect_stdout

import pytest

from recspark.cli.console import Screen
from recspark.spec.tables import CheckRow, Outcome, Tables


def test_redirected_output_breaks_no_word(capsys):
    words = ["a_model_with_a_name_that_is_much_too_long_for_its_column_" * 2, "s3://" + "x" * 70]
    sentence = f"It is {words[0]} or {words[1]} and " + "many short words " * 20
    Screen().gates("fail", [Outcome(sentence, "inconclusive", sentence)])
    Screen().result(
        "A run", Tables([], [CheckRow(words[0], "null_ids", 1, 0.5, "warning", sentence)])
    )
    printed = {
        word for word in capsys.readouterr().out.split() if len(word) > 12 and "─" not in word
    }
    assert printed == set(words)


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("utf-8", "Zoë推"), ("cp1252", r"Zoë\u63a8"), ("ascii", r"Zo\xeb\u63a8")],
)
def test_letters_that_the_log_cannot_hold_are_escaped(encoding, shown):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as log:
        screen = Screen()
        screen.line("Zoë推")
        screen.gates("pass", [Outcome("Zoë推", "pass", "evidence")])
    assert log.buffer.getvalue().decode(encoding).split().count(shown) == 2
