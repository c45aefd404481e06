"""Only the modules whose job it is may start a Spark query."""

import ast
import re
from pathlib import Path

import pytest

import recspark

PACKAGE = Path(recspark.__file__).parent
ACTIONS = {"collect", "isEmpty", "toPandas", "toArrow", "toLocalIterator", "inputFiles", "sql"}
ACTIONS |= {"saveAsTable", "insertInto", "writeTo", "foreach", "checkpoint", "localCheckpoint"}
ACTIONS_WITHOUT_ARGUMENTS = {"count", "first", "head", "show"}
"""With an argument, these are methods of text or of arrays, or functions within a query."""

MAY_QUERY = {
    "engine/passes.py": "runs the pass",
    "io/": "opens inputs, and finds out how their text is spelled",
    "spark/": "asks the platform about paths and tables",
    "planner/": "finds the facts that a plan needs, and the examples for a refusal",
    "models/": "fits baselines, and screens vectors and facts about items",
    "position_bias/": "estimates examination from a log",
    "splits/": "makes and stores splits",
    "store/": "writes and reads the result tables",
    "api/why/": "looks up one user, or the values to slice by",
    "history/agreement.py": "reads the table of experiments",
    "job/past_nights.py": "finds the files of earlier nights",
    "cli/": "prints tables",
}


def is_action(call):
    name = call.func.attr
    if name == "take":  # Arrays take an array of indices, and frames a constant number of rows.
        return re.fullmatch(r"[A-Z_]+( \+ 1)?", ast.unparse(call.args[0]))
    return name in ACTIONS or (name in ACTIONS_WITHOUT_ARGUMENTS and not call.args)


def actions_in(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if is_action(node):
                yield f"{node.func.attr} in line {node.lineno}"
            elif getattr(node.func.value, "attr", None) == "write":
                yield f"write in line {node.lineno}"


def modules_with_actions():
    found = {
        path.relative_to(PACKAGE).as_posix(): list(actions_in(path.read_text()))
        for path in PACKAGE.rglob("*.py")
    }
    return {module: actions for module, actions in found.items() if actions}


def test_no_other_module_starts_a_query():
    found = modules_with_actions()
    assert {name: found[name] for name in found if not name.startswith(tuple(MAY_QUERY))} == {}


@pytest.mark.parametrize("place", MAY_QUERY)
def test_a_module_that_no_longer_queries_loses_its_right_to(place):
    assert any(name.startswith(place) for name in modules_with_actions())


def test_actions_are_told_from_methods_of_the_same_name():
    lines = [
        "rows.count()",
        "shape.count(mask)",
        "rows.take(MOST + 1)",
        "values.take(order)",
        "rows.write.save(path)",
        "report.save(path)",
    ]
    found = list(actions_in("\n".join(lines)))
    assert found == ["count in line 1", "take in line 3", "write in line 5"]
