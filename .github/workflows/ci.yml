name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # The migration tests run the first release.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Keep lesson 08's model between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('solutions/08_*.ipynb') }}
      - run: bash .ci/run
