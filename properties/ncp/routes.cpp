#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

// [J, T, d] as J matrices.
Vars unstacked(In a, const char* name) {
  Vars parts;
  const int64_t tokens = a.problem["T"];
  for (int64_t j = 0; j < a.problem["J"]; ++j)
    parts.push_back(rows_of(a[name], {j * tokens, (j + 1) * tokens}));
  return parts;
}

}  // namespace

Entries routes() {
  const TensorSpec w1{"w1", "J d", Kind::weight};
  const TensorSpec w2{"w2", "J J", Kind::weight};
  const TensorSpec out = output("out", "T d");
  const std::vector<Dims> products{"J T d", "J T d"};
  return {
      {{.name = "irc",
        .summary = "a module's states so far, weighted by the last of them",
        .tensors = {rows("states", "J T d"), w1, w2, {"bias", "J", Kind::weight}, out},
        .options = {flag("softmax")},
        .products = products},
       [](In a) -> Vars {
         return {
             irc(unstacked(a, "states"), {a["w1"], a["w2"]}, a["bias"], a.options.flag("softmax"))};
       }},
      {with_norm({.name = "crc",
                  .summary = "a state plus a mixture of another module's normalised states",
                  .tensors = {rows("target", "T d"),
                              rows("sources", "J T d"),
                              w1,
                              w2,
                              {"scale", "d", Kind::gain},
                              {"norm_weight", "d", Kind::gain},
                              {"norm_bias", "d", Kind::weight},
                              out},
                  .products = products},
                 "norm_weight"),
       [](In a) -> Vars {
         Vars sources = unstacked(a, "sources");
         for (Var& x : sources)
           x = layer_norm(x, gain_of(a, "norm_weight"), a["norm_bias"], epsilon_of(a));
         return {a["target"] + crc_update(a["target"], sources, {a["w1"], a["w2"]}, a["scale"])};
       }},
      {with_norm({.name = "attn_res",
                  .summary = "Block AttnRes: attention over depth, with one learned query",
                  .tensors = {rows("sources", "J T d"), {"query", "d", Kind::weight}, out},
                  .products = products},
                 ""),
       [](In a) -> Vars {
         return {attn_res(unstacked(a, "sources"), a["query"], epsilon_of(a))};
       }}};
}

}  // namespace assay::ncp
