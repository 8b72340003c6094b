PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: setup setup-nets demo lint test test-system benchmarks

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[xray,export,lab,dev]'
	touch $@

setup-nets: setup
	$(INSTALL) --editable '.[nets]'

# Without a display there is nowhere to show the kiosk, so the demo ends after the two slides.
demo: setup
	$(BIN)/tbscreen demo --out build/demo
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ] || [ "$$(uname)" = Darwin ]; then \
		$(BIN)/tbscreen kiosk --camera sim --practice; \
	else \
		echo "No display. For the touchscreen, run: $(BIN)/tbscreen kiosk --camera sim --practice"; \
	fi

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'not system'

test-system: setup
	$(BIN)/pytest -m system

benchmarks: setup-nets
	$(BIN)/python -m benchmarks
