PYTHON ?= python3
BIN := .venv/bin

# The pinned torch has wheels up to Python 3.14, and the pinned networkx refuses 3.14.1. Other Pythons go without pins.
PINS := import sys; v = sys.version_info[:3]; print("--constraint constraints.txt" if v < (3, 15) and v != (3, 14, 1) else "")
PIP := $(BIN)/python -m pip install --quiet $$($(BIN)/python -c '$(PINS)')
REFUSAL := Python %d.%d is too old; use 3.11 or later, as in: make demo PYTHON=python3.13

# The tests run one process a core, so each gets one thread. glibc keeps what they free, since fresh memory is slow to
# get. And without stored bytecode, each process that a test starts would compile its imports again.
TESTING := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TOP_PAD_=67108864

.PHONY: demo test lint docs pictures notebooks test-tl4 wheel bench

demo: .venv/.base
	$(BIN)/mechdihedral demo

test: .venv/.dev
	$(TESTING) $(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, in site/. A broken link or a page that the navigation lacks is an error.
# Its search needs a server: python -m http.server --directory site
docs: .venv/.dev
	$(BIN)/python tools/manual.py
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/zensical build --strict --clean

# These two rewrite files that are committed: the manual's pictures, and the notebooks' outputs.
pictures notebooks: .venv/.dev
	$(BIN)/python tools/$@.py

# An environment that borrows .venv's packages, so that only the differences are installed.
define overlay
$(BIN)/python -m venv --clear $(1)
$(BIN)/python -c "import site; print(site.getsitepackages()[0])" > "$$(echo $(1)/lib/python*/site-packages)/base.pth"
endef

test-tl4: .venv/.dev
	$(call overlay,.venv-tl4)
	.venv-tl4/bin/python -m pip install --quiet "transformer-lens>=4,<5"
	.venv-tl4/bin/python -c "from mechdihedral.models.transformer import BRIDGED; assert BRIDGED"
	$(TESTING) .venv-tl4/bin/python -m pytest -n 2 --dist loadfile -m bridge

wheel: .venv/.dev
	rm -rf build dist
	$(BIN)/python -m build --wheel --installer pip .
	$(call overlay,.venv-wheel)
	.venv-wheel/bin/python -m pip install --quiet --no-deps --ignore-installed dist/*.whl
	.venv-wheel/bin/python -I .ci/check_wheel.py dist/*.whl

bench: .venv/.bench
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/grokking.py
	$(BIN)/python benchmarks/probing.py
	$(BIN)/python benchmarks/importing.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/sweeping.py
	$(BIN)/python benchmarks/gpu.py

.venv/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; sys.exit(0 if v >= (3, 11) else "$(REFUSAL)" % v)'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.base
	$(PIP) --editable ".[$*]"
	touch $@
