"""The benchmarks are too slow to run here, but a name that one of them imports must not vanish unseen."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def test_every_benchmark_imports():
    names = sorted(path.stem for path in BENCHMARKS.glob("*.py"))
    assert "commands" in names
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
