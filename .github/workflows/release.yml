name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    # The binary runs with this image's glibc, 2.35, and any later one.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - run: scripts/release dist
      - name: Try the archive in an empty folder
        run: |
          scripts/install "file://$PWD/dist" "$RUNNER_TEMP/empty"
          cd "$RUNNER_TEMP/empty"
          test "$(./kubetrial --version)" = "kubetrial ${GITHUB_REF_NAME#v}"
          ./kubetrial run --exact vmss::lb::external
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
