# A nightly campaign as a GitHub Actions matrix, on runners that have assay installed.
name: fuzz
on:
  schedule:
    - cron: "0 2 * * *"

jobs:
  shard:
    runs-on: [self-hosted, gpu]
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: corpus
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}
          restore-keys: corpus-${{ matrix.shard }}-
      - run: >
          assay fuzz mykernels.py:prefill --like fla --time 30m --seed ${{ github.run_number }}
          --shard ${{ matrix.shard }}/4 --json shard-${{ matrix.shard }}.json
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: corpus
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: |
            shard-${{ matrix.shard }}.json
            failures

  merge:
    needs: shard
    if: always()
    runs-on: [self-hosted]
    steps:
      - run: rm -f shard-*.json
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: assay merge shard-*.json
