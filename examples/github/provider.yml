# For .github/workflows/ in cloud-provider-azure. Replace OWNER with the owner of your copy of kubetrial.
name: kubetrial

on: pull_request

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        side: [base, change]
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ matrix.side == 'base' && github.event.pull_request.base.sha || github.sha }}
          # The build takes its version from the tags, and kubetrial its known failures from that.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make bin/azure-cloud-controller-manager
      - uses: actions/upload-artifact@v4
        with:
          name: ccm-${{ matrix.side }}
          path: bin/azure-cloud-controller-manager

  test:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        side: [base, change]
        shard: [1, 2, 3]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ccm-${{ matrix.side }}
      - uses: OWNER/kubetrial@v0.1.0
        continue-on-error: ${{ matrix.side == 'base' }}
        with:
          ccm: ./azure-cloud-controller-manager
          args: --shard ${{ matrix.shard }}/3
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.side }}-${{ matrix.shard }}
          path: artifacts

  summary:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: base-*
          path: base
      - uses: actions/download-artifact@v4
        with:
          pattern: change-*
          path: change
      - uses: OWNER/kubetrial@v0.1.0
        with:
          base: base
          change: change
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: artifacts/change
