# Not yet run: it has only been checked with actionlint. Start it by hand until it has passed once.
name: platforms
on: workflow_dispatch
permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-14
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ninja numpy safetensors
      - run: cmake --preset release -DINGOT_FETCH_DEPENDENCIES=ON -DINGOT_BUILD_TESTS=OFF -DINGOT_BUILD_DEMO=OFF
      - run: cmake --build build
      - run: cc -I include tests/platforms/run_case.c -L build -lingot_c -Wl,-rpath,@executable_path -o build/run_case
      - run: python tests/platforms/run_corpus.py build cpu 1
      # A hosted runner's GPU is virtual, so there this lists metal as not available and checks the CPU.
      - run: build/ingot devices --check
      - run: scripts/make-xcframework

  windows:
    runs-on: windows-2022
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          path-type: inherit
          pacboy: cmake:p gcc:p ninja:p
      - run: cmake --preset release -DINGOT_FETCH_DEPENDENCIES=ON -DINGOT_BUILD_TESTS=OFF -DINGOT_BUILD_DEMO=OFF
      - run: cmake --build build
      - run: gcc -I include tests/platforms/run_case.c build/libingot_c.dll -o build/run_case.exe
      - run: python -m pip install numpy safetensors
      - run: python tests/platforms/run_corpus.py build cpu 1
      - run: build/ingot.exe devices --check
