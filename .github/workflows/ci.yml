name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # .ci/run installs Debian's packages, and Ubuntu has Chromium only as a snap.
    container:
      image: python:3.11-bookworm
      # --init reaps the servers that the tests kill. Chromium needs more shared memory than Docker's 64 MB.
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # .ci/run gets the newest Python with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run
