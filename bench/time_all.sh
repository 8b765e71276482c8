#!/usr/bin/env bash
# Times what bench/peers.py does not, and rewrites those tables of the manual.
# Needs a GPU, the assay package, and the libraries that docs/performance.md lists.
#
#   bench/time_all.sh [FLAGS FOR assay bench]
set -euo pipefail
bench=$(dirname "$0")
flags=("$@")
timings=$(mktemp -d)
trap 'rm -r "$timings"' EXIT

# time_on WORKLOADS KERNEL [FLAGS...]
time_on() {
  local workload chosen=()
  for workload in $1; do chosen+=(--workload "$workload"); done
  python3 -m assay bench "${chosen[@]}" --json "$timings/$2.json" "${@:2}" "${flags[@]}"
}

time_on P1 delta-prefill-precise
time_on "D1 D2 D1-bf16" delta-decode
time_on P1-pace-4 pace-prefill
time_on "Q-pace-4 Q-pace-4-8" pace-pack --peer pace-quantize
time_on "Q-pace-4 Q-pace-4-8" pace-unpack --peer pace-dequantize
python3 "$bench/pace_decode.py" "$bench/results/pace-curve.json"
python3 "$bench/ncp.py" "$bench/results/ncp-bf16.json"
python3 "$bench/ncp.py" "$bench/results/ncp-fp32.json" --dtype fp32 --no-peers \
  --only '^(?!head_loss|muon)'  # These two are cuBLAS's time.
python3 "$bench/layer_parts.py"
python3 "$bench/layer_training.py"
python3 "$bench/token_time.py"
python3 "$bench/chart.py" "$timings"/*.json
