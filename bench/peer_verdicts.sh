#!/usr/bin/env bash
# Judges flash-linear-attention's kernels, on the generated families and on real activations.
# Needs a GPU, the assay package, fla-core, and the files that gpt2_activations.py writes.
#
#   bench/peer_verdicts.sh ACTIVATIONS RESULTS
set -euo pipefail
activations=$1 results=$2
mkdir -p "$results"
export FLA_FLASH_QLA=0

inputs=()
for file in "$activations"/*.safetensors; do inputs+=(--inputs "$file"); done

# A verdict of failure is a result too, so only bad input (status 2) stops this script.
judge() {
  local name=$1 status=0
  shift
  python3 -m assay check "$@" --json "$results/$name.json" >"$results/$name.txt" || status=$?
  tail -n 1 "$results/$name.txt"
  [[ $status != 2 ]]
}

jobs=()
while read -r name target preset; do
  judge "$name" "$target" --like "$preset" &
  jobs+=($!)
  judge "$name-gpt2" "$target" --like "$preset" "${inputs[@]}" &
  jobs+=($!)
done <<'KERNELS'
fla-chunked fla.ops.gated_delta_rule:chunk_gated_delta_rule fla
fla-recurrent fla.ops.gated_delta_rule:fused_recurrent_gated_delta_rule fla
fla-product fla.ops.gated_delta_product:chunk_gated_delta_product fla-product
KERNELS
# Its gated backward pass refuses Hopper with Triton 3.6.
judge fla-product-backward bench/fla_untuned.py:chunk_gated_delta_product --like fla-product \
  --op delta.backward --domain gate=false --variants 2 &
jobs+=($!)
judge fla-decode fla.ops.gated_delta_rule:fused_recurrent_gated_delta_rule --like fla --op delta.decode &
jobs+=($!)
for job in "${jobs[@]}"; do wait "$job"; done
