# Pushing a tag such as v0.2.0 builds the wheel and the source archive, and publishes both on PyPI.
# PyPI must first list this workflow, with the environment `pypi`, as a trusted publisher of
# assay-kernels. Started by hand on a branch, it only builds.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # The wheel's manylinux tag follows this image's runtimes, so an old one reaches more users.
    container: nvidia/cuda:13.0.0-devel-ubuntu22.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the package's version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - run: ci/wheel
      - run: build/release-tools/bin/uv build --sdist -p 3.12 -o build/wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/wheelhouse/*.whl
            build/wheelhouse/*.tar.gz
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
