#!/usr/bin/env bash
# Times our kernel beside its peers, and writes the times*.json of bench/results.
# Needs a GPU, the assay package, fla-core, and a build with ASSAY_FLASHINFER_DIR.
#
#   bench/time_all.sh BIN RESULTS [FLAGS FOR assay bench]
set -euo pipefail
bin=$1 results=$2
shift 2
export FLA_FLASH_QLA=0  # Or FLA hands its work to another library.
flashinfer=(--peer "$bin/libassay_flashinfer.so")

time_on() {
  local name=$1 workloads=$2 workload chosen=()
  for workload in $workloads; do chosen+=(--workload "$workload"); done
  python3 -m assay bench delta-prefill "${chosen[@]}" --json "$results/$name.json" "${@:3}"
}

time_on times-rule "P1 P4 P5" "${flashinfer[@]}" \
  --peer fla.ops.gated_delta_rule:chunk_gated_delta_rule@fla "$@"
time_on times-product "P2 P3" "${flashinfer[@]}" \
  --peer fla.ops.gated_delta_product:chunk_gated_delta_product@fla-product "$@"
time_on times-more "P1-packed P1-l2norm even long-tail head-256 64k 1m" "${flashinfer[@]}" "$@"
