import os
import subprocess
import sys
import venv

import pytest

from tests.servers import ROOT

pytestmark = pytest.mark.platforms


@pytest.mark.parametrize("source", ["a wheel", pytest.param("a git URL", marks=pytest.mark.slow)])
def test_the_demo_runs_from_an_install(tmp_path, source):
    env = {name: value for name, value in os.environ.items() if "PYTHON" not in name}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    address = f"git+file://localhost{ROOT.as_uri().removeprefix('file://')}"
    if source == "a wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        address = next(tmp_path.glob("dist/*.whl")).as_uri()
    venv.create(tmp_path / "venv", with_pip="UV" not in env, symlinks=True)
    python, recspark = tmp_path / "venv/bin/python", tmp_path / "venv/bin/recspark"
    install = [python, "-m", "pip", "install", "--no-compile"]
    if "UV" in env:
        install = [env["UV"], "pip", "install", "--python", python]
    install += ["--constraint", ROOT / "constraints.txt"]

    run(*install, f"recspark @ {address}")
    assert "'local' extra" in run(recspark, "demo", status=1)
    run(*install, f"recspark[local] @ {address}")
    assert f"Report: {tmp_path}/out/demo/report.html" in run(recspark, "demo")
