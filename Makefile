PYTHON ?= python3
BIN := .venv/bin
HELM := .tools/helm/bin/helm
CHART := deploy/helm/oarlock
NATIVE := CMakeLists.txt $(shell find engine -name '*.cpp' -o -name '*.h')
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: dist test-dist test-deploy lint-chart manifests bare gpu-pack gpu-report bench-gpu test-gpu conformance bench serve test test-full lint lock

serve: .venv/installed
	$(BIN)/oarlock serve $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-full: .venv/installed-dev .tools/helm/installed .tools/cluster/installed .venv-kserve/installed .venv-mcp/installed
	$(PYTEST) $(ARGS)

test-deploy: .venv/installed-dev .tools/helm/installed .tools/cluster/installed
	$(BIN)/pytest tests/deploy $(ARGS)

# With the parts of the C++ library that it uses linked in, the wheel runs on older systems than the one that built it.
dist: .venv-dist/installed
	rm -rf build/wheel dist/oarlock-*.whl
	LDFLAGS="$(LDFLAGS) -static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections" PIP_CONSTRAINT=requirements.lock \
		.venv-dist/bin/pip wheel --quiet --no-deps --wheel-dir build/wheel/plain --config-settings build-dir=build/wheel .
	PATH="$(CURDIR)/.venv-dist/bin:$$PATH" auditwheel repair --strip --wheel-dir dist build/wheel/plain/*.whl

test-dist: dist .venv/installed-dev
	OARLOCK_TEST_WHEEL=$$(ls dist/oarlock-*.whl) $(BIN)/pytest tests/deploy/test_wheel.py $(ARGS)

lint-chart: .tools/helm/installed
	$(HELM) lint --strict $(CHART)
	$(HELM) template oarlock $(CHART) --values tests/deploy/everything.yaml >/dev/null

manifests: .tools/helm/installed
	@$(HELM) template oarlock $(CHART) --skip-tests $(ARGS)

conformance: .venv/installed-dev
	$(BIN)/python -m tests.conformance $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv-bench/installed
	$(BIN)/python -m benchmarks.engines $(ARGS)

gpu-pack: .venv/installed
	$(BIN)/python -m benchmarks.gpu.pack $(ARGS)

# The next three need no network: they run on the machine's own Python, which must have CuPy. See docs/gpu.md.
GPU ?= 0
DATA ?= $(or $(OARLOCK_TEST_DATA),$(if $(wildcard ../shared/corpus),../shared,build/gpu-data))
gpu-report:
	$(PYTHON) -m benchmarks.gpu.report --gpu $(GPU) $(ARGS)

test-gpu: bare $(DATA)
	PYTHONPATH=build/bare OARLOCK_TEST_DATA=$(DATA) OARLOCK_TEST_GPU=$(GPU) $(PYTHON) -m pytest tests/cuda tests/subgraphs $(ARGS)

bench-gpu: bare $(DATA)
	PYTHONPATH=build/bare $(PYTHON) -m benchmarks.gpu.speed --gpu $(GPU) --data $(DATA) $(ARGS)

gpu-pack/data.tar.gz:
	$(error There are no real models here. Run `make gpu-pack` where there are, and bring gpu-pack/ along)

build/gpu-data: gpu-pack/data.tar.gz
	rm -rf $@ && mkdir -p $@ && tar --extract --no-same-owner --touch --file $< --directory $@

build/gpu-wheels: gpu-pack/data.tar.gz
	$(PYTHON) -m pip install --quiet --upgrade --no-index --no-deps --no-compile --target $@ \
		--find-links gpu-pack/wheels --requirement gpu-pack/wheels/requirements.txt

bare:
	cmake -S . -B build/bare-native -DCMAKE_BUILD_TYPE=Release
	cmake --build build/bare-native --parallel $(shell nproc)
	rm -rf build/bare && mkdir build/bare && cp -R engine/oarlock build/bare
	cmake --install build/bare-native --prefix build/bare

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev pyproject.toml --output-file requirements.lock
	for cuda in cuda12 cuda13; do \
		uv pip compile --quiet --python-platform linux --python-version 3.11 --no-header --no-annotate \
			--extra $$cuda pyproject.toml | grep -E '^(cupy|cuda|nvidia)' > deploy/$$cuda.lock; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock $(NATIVE) | $(BIN)/pip
	$(INSTALL) . --config-settings build-dir=build/native
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock $(NATIVE) | $(BIN)/pip
	$(INSTALL) '.[dev]' --config-settings build-dir=build/native
	touch .venv/installed $@

.venv-dist/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile auditwheel==6.8.2 patchelf==0.19.3.0
	touch $@

# Paddle 2 and Paddle 3 cannot share an environment, and each opens models that the other cannot.
.venv-bench/installed: benchmarks/harness/peers.txt
	$(PYTHON) -m venv .venv-bench/peers
	.venv-bench/peers/bin/pip install --quiet --no-compile --no-deps --requirement $<
	$(PYTHON) -m venv .venv-bench/paddle3
	.venv-bench/paddle3/bin/pip install --quiet --no-compile paddlepaddle==3.3.1 paddle2onnx==2.1.0 packaging setuptools
	touch $@

# PaddleSlim pins an OpenCV that needs a screen's libraries, and leaves out some packages that it imports.
.venv-bench/slim/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile paddlepaddle==2.6.2 'numpy<2' 'opencv-python-headless<4.11' 'pandas<3' \
		matplotlib psutil pyyaml pyzmq requests scikit-learn setuptools six tqdm
	$(@D)/bin/pip install --quiet --no-compile --no-deps paddleslim==2.6.0
	touch $@

.venv-bench/rapidocr/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile onnxruntime==1.32.0 opencv-python-headless pillow pyclipper pyyaml shapely six tqdm
	$(@D)/bin/pip install --quiet --no-compile --no-deps rapidocr-onnxruntime==1.4.4
	touch $@

# KServe pins older versions of libraries that Oarlock uses. Tests need its client, and a benchmark its server.
.venv-kserve/installed:
	$(PYTHON) -m venv .venv-kserve
	.venv-kserve/bin/pip install --quiet --no-compile kserve==0.21.0 'numpy<2'
	touch $@

.venv-kserve/installed-paddle: .venv-kserve/installed
	.venv-kserve/bin/pip install --quiet --no-compile paddlepaddle==2.6.2 'numpy<2' setuptools
	touch $@

.venv-mcp/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile paddleocr-mcp==0.8.5
	touch $@

.venv-paddlex/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile paddlepaddle==3.2.2 'paddlex[cv,ocr,serving]==3.7.2'
	touch $@

.tools/%/installed:
	@deploy/install-tools $* >&2
