#!/usr/bin/env bash
# Measures the regression gate on a GPU, with each side of each comparison in a process of its own:
# 20 comparisons of a build with itself, and 20 with a planted slowdown.
#
#   bench/measure_gate.sh BIN [PERCENT]
set -euo pipefail
bin=$1 percent=${2:-5}
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Prints the median, in microseconds.
run() {
  "$bin/assay" bench "$bin/libassay_slowed.so" --workload small --json "$work/$1.json" |
    awk '$1 == "small" { print $3 }'
}
# The pause has a launch of its own, so both sides make one, and it is the length that differs.
base_pause=1000
base=$(ASSAY_PAUSE_NS=$base_pause run same0)
slow_pause=$(awk "BEGIN { printf \"%d\", $base_pause + $base * 10 * $percent }")
for i in {1..20}; do
  ASSAY_PAUSE_NS=$base_pause run "same$i" >/dev/null
  ASSAY_PAUSE_NS=$slow_pause run "slow$i" >/dev/null
done

echo "median $base us; planted $((slow_pause - base_pause)) ns"
for kind in same slow; do
  for i in {1..20}; do
    "$bin/assay" compare "$work/same$((i - 1)).json" "$work/$kind$i.json" | sed -n 2p || true
  done | awk -v kind="$kind" '{ count[$NF]++; changes = changes " " $(NF - 1) }
    END { for (verdict in count) print kind ": " count[verdict] " " verdict; print kind ":" changes }'
done
