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
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make test-small GPU=1
