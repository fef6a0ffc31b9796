name: GPU smoke test
# Started by hand: it needs a runner with an NVIDIA driver and the labels below.
on: workflow_dispatch
permissions:
  contents: read
jobs:
  test-small:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make test-small GPU=1 REQUIRE_GPU=1
