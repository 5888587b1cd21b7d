"""The wheel holds one package with its templates and py.typed, and its demo runs outside the checkout."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import mechdihedral

source = Path(__file__).parent.parent
packed = {name for name in zipfile.ZipFile(sys.argv[1]).namelist() if ".dist-info/" not in name}
files = (path for path in (source / "mechdihedral").rglob("*") if path.is_file() and path.suffix != ".pyc")
expected = {path.relative_to(source).as_posix() for path in files}
assert packed == expected, f"The wheel and the package differ in {packed ^ expected}"
assert "mechdihedral/py.typed" in packed
assert Path(mechdihedral.__file__).is_relative_to(sys.prefix), "The checkout was imported, and not the wheel"
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([Path(sys.executable).with_name("mechdihedral"), "demo"], cwd=folder, check=True)
    assert (Path(folder) / "mechdihedral-demo" / "report.html").exists()
