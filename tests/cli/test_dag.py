"""The shell script of the example DAG, with programs that end as they are told."""

import ast
import os
import subprocess
from pathlib import Path

import pytest

DAG = Path(__file__).parents[2] / "jobs/airflow_dag.py"


def script():
    """Airflow is not installed here, so only the file's constants are evaluated."""
    constants = [node for node in ast.parse(DAG.read_text()).body if isinstance(node, ast.Assign)]
    values = {}
    exec(compile(ast.Module(constants, []), str(DAG), "exec"), values)
    return values["EVALUATE"].replace(values["DATE"], "2024-03-08")


@pytest.mark.parametrize(
    ("submitted", "status", "expected"), [(0, 0, 0), (1, 0, 1), (0, 1, 1), (1, 3, 3)]
)
def test_the_task_fails_if_either_program_does(tmp_path, submitted, status, expected):
    for program, code in (("spark-submit", submitted), ("recspark", status)):
        (tmp_path / program).write_text(f'#!/bin/sh\necho "$@"\nexit {code}\n')
        (tmp_path / program).chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    attempts = set()
    for _ in range(2):
        done = subprocess.run(["bash", "-c", script()], env=env, capture_output=True, text=True)
        evaluated, asked = (line.partition("--attempt ")[2] for line in done.stdout.splitlines())
        assert (done.returncode, asked) == (expected, evaluated)
        attempts.add(asked)
    assert len(attempts) == 2
