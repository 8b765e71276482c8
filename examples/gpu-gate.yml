# A GitHub Actions workflow for a self-hosted GPU runner. It builds a pull request and its base, and
# fails if the kernel has become wrong or slower. Replace the build step and the plugin with yours.
name: gpu-gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    # A fork's code must not reach a machine of yours.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
      - name: Build both, and judge the new one
        run: |
          old/ci/check --family ordinary || true
          new/ci/check --device cuda --strict
      - name: Time them in turns
        run: >
          new/build/release/bin/assay bench new/build/release/bin/libassay_gpu.so:delta-prefill
          --against old/build/release/bin/libassay_gpu.so:delta-prefill
          --json times.json --markdown "$RUNNER_TEMP/gate.md"
      - if: always()
        run: cat "$RUNNER_TEMP/gate.md" >> "$GITHUB_STEP_SUMMARY" || true
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-gate
          path: |
            times.json
            failures/
