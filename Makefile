# make         installs what is missing and builds build/ingot and the C library
# make demo    classifies a picture on the best device present
# make test    runs the C++ and the Python tests
# make test-platforms  builds for macOS, iOS, Linux on arm64 and Windows, and runs what can run here
# make test-manual  runs the manual's slow examples, which install with pip and download models
# make bench   times Ingot beside PyTorch; pass options as BENCH="--models resnet50"
# make lint    checks formatting, and runs clang-tidy, ruff and mypy
# make format  formats every source file

PYTHON := .venv/bin/python
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PROGRAMS := ingot_cli mps_executor_runner
BUILD := cmake --build build --parallel $(JOBS)

.PHONY: all configure demo python test test-cpp test-vulkan test-metal test-python test-manual test-platforms bench lint format clean
.NOTPARALLEL:

all: configure
	$(BUILD) --target $(PROGRAMS) ingot_c

configure:
	@scripts/install-packages build
	@test -f build/build.ninja || cmake --preset release

demo: configure
	$(BUILD) --target $(PROGRAMS) classify
	@examples/demo/run

# The development environment, in which `import ingot` finds this checkout.
python: configure
	@scripts/install-packages python
	@scripts/python-env newest
	cmake -B build -DINGOT_BUILD_PYTHON=ON -DINGOT_BUILD_EXECUTORCH=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON) \
	  -DINGOT_TORCH_PYTHONS="$(CURDIR)/$(PYTHON);$(CURDIR)/.venv-et12/bin/python" --log-level=WARNING
	$(BUILD)
	@echo $(CURDIR)/python >"$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/ingot.pth"

test: test-cpp test-vulkan test-metal test-python

test-cpp: python
	@scripts/install-packages test
	INGOT_NVRTC=$$(scripts/find-nvrtc) ctest --test-dir build --parallel $(JOBS) --output-on-failure -E '[Vv]ulkan|[./][Mm]etal'

test-vulkan: python
	@scripts/install-packages vulkan
	scripts/test-vulkan

test-metal: python
	scripts/test-metal

test-python:
	@scripts/python-env oldest
	@$(MAKE) --no-print-directory python
	$(PYTHON) -m pytest
	.venv-et12/bin/python -m pytest -m oldest

test-manual: python
	@scripts/install-packages examples
	$(PYTHON) -m pytest --large python/tests/test_docs.py -k slow

test-platforms:
	scripts/test-platforms

bench: all
	@scripts/install-packages python
	@scripts/python-env newest
	$(PYTHON) -m bench $(BENCH)

lint: python
	@scripts/install-packages lint
	scripts/lint

format:
	scripts/lint format

clean:
	rm -rf build build-sanitize build-threads build-fuzz build-platforms build-xcframework python/ingot/*.so
