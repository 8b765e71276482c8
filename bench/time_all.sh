#!/usr/bin/env bash
# Times our kernel beside its peers, and writes the times*.json of bench/results.
# Needs a GPU, the assay package, fla-core, flash-qla, liger-kernel, and a build with
# ASSAY_FLASHINFER_DIR.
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
  python3 -m assay bench "${chosen[@]}" --json "$results/$name.json" "${@:3}"
}

precise=(--peer delta-prefill-precise)
product=fla.ops.gated_delta_product:chunk_gated_delta_product@fla-product

time_on times-rule "P1 P4 P5" delta-prefill "${precise[@]}" "${flashinfer[@]}" \
  --peer fla.ops.gated_delta_rule:chunk_gated_delta_rule@fla \
  --peer flash_qla:chunk_gated_delta_rule@flashqla "$@"
time_on times-product "P2 P3" delta-prefill "${precise[@]}" "${flashinfer[@]}" --peer $product "$@"
# A Python function is differentiated by autograd, so its time has the forward pass in it.
training=(assay.ops:chunk_gated_delta_product --op delta.backward --like fla-product --peer delta-backward)
time_on times-backward "B2 B3" "${training[@]}" --peer $product "$@"
time_on times-gated B2-gated "${training[@]}" "$@"
time_on times-decode "D1 D2 D1-bf16" delta-decode \
  --peer fla.ops.gated_delta_rule:fused_recurrent_gated_delta_rule@fla "$@"
time_on times-pace-decode "D1-pace-4 D1-pace-4-8 D2-pace-4 D2-pace-4-8" pace-decode "$@"
time_on times-pace-prefill "P1-pace-4 P1-pace-4-8" pace-prefill "$@"
time_on times-pace-pack "Q-pace-4 Q-pace-4-8" pace-pack --peer pace-quantize "$@"
time_on times-pace-unpack "Q-pace-4 Q-pace-4-8" pace-unpack --peer pace-dequantize "$@"
python3 "$(dirname "$0")/pace_decode.py" "$results/pace-curve.json"
python3 "$(dirname "$0")/ncp.py" "$results/ncp-bf16.json"
python3 "$(dirname "$0")/ncp.py" "$results/ncp-fp32.json" --dtype fp32 --no-peers \
  --only '^(?!head_loss|muon)'  # These two are cuBLAS's time.
time_on times-more "P1-packed P1-l2norm even long-tail head-256 64k 1m" delta-prefill \
  "${flashinfer[@]}" "$@"
