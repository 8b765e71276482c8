# Checks a kernel on the pull requests from this repository's own branches, on a runner that has
# assay installed.
name: kernel
on: pull_request
permissions:
  contents: read

jobs:
  check:
    # A fork's code must not reach a machine of yours.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    env:
      KERNEL: mykernels.py:prefill --like fla
    steps:
      - uses: actions/checkout@v4
      - run: |
          read -ra kernel <<<"$KERNEL"
          assay check "${kernel[@]}" --strict --failures assay-results/failures \
            --html assay-results/report.html --junit assay-results/report.xml \
            --markdown assay-results/summary.md
      - if: always()
        run: cat assay-results/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: assay-results
          path: assay-results
