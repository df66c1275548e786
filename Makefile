PYTHON ?= python3
BIN := .venv/bin
LINT := .venv-lint/bin
PEER := .venv-bench/bin
PLAIN := env $(addprefix -u FUTREG_,PROFILE DATA PRESET WORLD FRAME_SIZE)
MESA := apt-get install -y libegl1 libgl1-mesa-dri libopengl0
CAN_RENDER := $(BIN)/python -c 'from futreg_keras import runtime; import mujoco; \
	runtime.headless() and mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>")).close()'
CHECK_PYTHON := $(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or \
	sys.exit("Python 3.11, 3.12 or 3.13 is needed. Name one: make install PYTHON=python3.11")' && \
	$(PYTHON) -c 'import importlib.util, sys; importlib.util.find_spec("ensurepip") or sys.exit( \
	"This Python cannot make environments. On Debian or Ubuntu, run:\n" \
	"  sudo apt-get update && sudo apt-get install -y python3.%d-venv" % sys.version_info.minor)'

.PHONY: install reproduce test lint publish figures bench

install: .venv/installed
	@$(CAN_RENDER) 2>/dev/null || if [ "$$(uname)" != Linux ]; then \
		$(CAN_RENDER); \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update && DEBIAN_FRONTEND=noninteractive $(MESA) && $(CAN_RENDER); \
	else \
		echo "MuJoCo needs Mesa's EGL to render without a display. On Debian or Ubuntu, run:"; \
		echo "  sudo apt-get update && sudo $(MESA)"; \
		exit 1; \
	fi

.venv/installed: requirements.txt pyproject.toml
	@test -x $(BIN)/pip || { $(CHECK_PYTHON); }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	$(BIN)/pip install --no-deps tf-agents==0.19.0
	touch $@

.venv-lint/installed: requirements-lint.txt
	@test -x $(LINT)/pip || { $(CHECK_PYTHON); }
	test -x $(LINT)/pip || $(PYTHON) -m venv .venv-lint
	$(LINT)/pip install -r requirements-lint.txt
	touch $@

.venv-bench/installed: requirements-bench.txt
	test -x $(PEER)/pip || $(PYTHON) -m venv .venv-bench
	$(PEER)/pip install -r requirements-bench.txt
	touch $@

# make reproduce [PROFILE=paper|quick] [DATA=folder] [OUT=folder]
reproduce: install
	@$(BIN)/futreg reproduce \
		$${PROFILE:+"--profile=$$PROFILE"} $${DATA:+"--data=$$DATA"} $${OUT:+"--out=$$OUT"}

# The notebooks' stored outputs are those of the paper profile in the simulated office.
test: install
	$(PLAIN) $(BIN)/pytest tests
	$(PLAIN) $(BIN)/pytest --nbval notebooks

lint: .venv-lint/installed
	$(LINT)/ruff check .
	$(LINT)/ruff format --check .
	$(LINT)/mypy
	$(LINT)/lint-imports --no-cache --no-logo

# make publish [SEEDS="1 2"]
publish: install
	$(BIN)/python -m scripts.publish $${SEEDS:+--seeds $$SEEDS}
	$(BIN)/python -m scripts.redraw

figures: install
	$(BIN)/python -m scripts.redraw

bench: install .venv-bench/installed
	$(BIN)/python benchmarks/run.py $(PEER)/python
	$(BIN)/python benchmarks/one_core.py
	$(BIN)/python benchmarks/calls.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python -m scripts.redraw
