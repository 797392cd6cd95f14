# Every target sets up what it needs. It takes Python 3.11 or later and make.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
export NO_GCE_CHECK := true
# A cluster test waits for controllers and ticks about half of the time, so four workers fill two cores.
SIDE_BY_SIDE := -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-node test-floors bench soak lint requirements clean

demo: .venv/.synced
	$(BIN)/helmhold demo

# Argo CD's scenarios run side by side among themselves, and so fill the cores with no other test beside them.
test: .venv/.synced
	$(if $(ARGS),,$(BIN)/pytest tests/argocd)
	$(BIN)/pytest $(SIDE_BY_SIDE) $(or $(ARGS),--ignore=tests/argocd)

# It needs root. The first run's downloads do not count towards a test's time limit.
test-node: .venv/.synced
	$(BIN)/pytest -o testpaths=tests/node -o timeout_func_only=true $(ARGS)

# The lowest versions that pyproject.toml allows, in an environment of their own.
test-floors: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/floors
	$(UV) pip install --quiet --python .tools/floors --group dev
	$(UV) pip install --quiet --python .tools/floors --upgrade --resolution lowest-direct --editable '.[demo]'
	.tools/floors/bin/pytest $(SIDE_BY_SIDE) $(ARGS)

bench: .venv/.synced
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.synced
	$(BIN)/python -m benchmarks.soak $(ARGS)

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

requirements: $(UV)
	$(UV) lock
	$(UV) export --quiet --frozen --no-dev --no-emit-project --no-hashes --no-header -o requirements.txt

clean:
	rm -rf .venv .tools dist

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --all-extras --compile-bytecode --python $(PYTHON)
	touch $@
