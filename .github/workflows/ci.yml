name: CI
on: [push, pull_request]

jobs:
  pip:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run

  lowest:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: pip install uv && uv pip install --system --resolution lowest-direct -r setup.py
      - run: uv pip install --system -e . hypothesis pycocotools pytest sewar && pytest

  distribution:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted, lyrical]
    steps:
      - uses: actions/checkout@v4
      - run: docker build --build-arg ROS_DISTRO=${{ matrix.distro }} -t efvs .
      - run: >
          docker run --shm-size 2g -w /ws/src/efvs_fusion efvs bash -c
          'pip install "pytest>=7,<8.4" hypothesis && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest test/ros'
