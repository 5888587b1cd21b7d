"""`make` names the supported Pythons before it installs anything."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Reports another version to `-c`, and does nothing for `-m venv`.
PRETEND_PYTHON = """
import sys
if sys.argv[1] == "-c":
    sys.version_info = {version}
    exec(sys.argv[2])
print("installing")
sys.exit(1)
"""


@pytest.mark.skipif(not shutil.which("make") or os.name == "nt", reason="needs make and a POSIX shell")
@pytest.mark.parametrize(
    ("version", "supported"),
    [((3, 10, 9), False), ((3, 11, 0), True), ((3, 14, 1), False), ((3, 14, 2), True), ((3, 15, 0), False)],
)
def test_an_unsupported_python_is_refused_at_once(tmp_path, version, supported):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "pretend.py").write_text(PRETEND_PYTHON.format(version=version))
    command = ["make", "demo", f"PYTHON='{sys.executable}' -S pretend.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("installing" in done.stdout) == supported
    assert ("use 3.11 to 3.14" in done.stderr) != supported
