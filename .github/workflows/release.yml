# Tests and packs okstra on each system. A tag such as v0.2.0 also publishes the archives, which the Action downloads.
name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: action/allow-sandboxes
      - run: cargo test --locked
      - if: github.ref_type == 'tag' && matrix.os == 'ubuntu-24.04'
        run: scripts/full-check crash-sweep install soak
      - run: scripts/archive
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.os }}
          path: target/okstra-*.tar.gz*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with: {merge-multiple: true}
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          archives=(okstra-"${GITHUB_REF_NAME#v}"-*.tar.gz*)
          [[ -f ${archives[0]} ]] || { echo "::error::The tag is not the version in Cargo.toml."; exit 1; }
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." "${archives[@]}"
