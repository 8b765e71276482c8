// The NCP kernels, offered to the checker through the same header as anyone's.
#include "assay/gpu/ncp/plugin.h"

#include <array>
#include <optional>
#include <string>

#include "assay/gpu/ncp/block.h"
#include "assay/gpu/ncp/codebook.h"
#include "assay/gpu/ncp/concepts.h"
#include "assay/gpu/ncp/optimizers.h"
#include "assay/gpu/ncp/routes.h"
#include "assay/gpu/ncp/token_loss.h"
#include "assay/gpu/rowwise/reader.h"

namespace assay::gpu {
namespace ncp {
namespace {

Normalization normalization_of(const Reader& r, Normalization usual) {
  return static_cast<Normalization>(r.integer("normalization", static_cast<int>(usual)));
}

// A backward kernel's struct has its forward one's inputs, so each function below serves both, and
// sets a member only if the struct has it.
template <class Call, class Other>
constexpr bool kIs = std::is_same_v<Call, Other>;

// `tokens` may be null.
template <class Call>
Call on_grid(const Reader& r, const char* tokens, const char* concepts) {
  auto a = r.begin<Call>(concepts);
  a.tokens = tokens != nullptr ? r.extent(tokens, 0) : 0;
  a.concepts = r.extent(concepts, 0);
  a.width = r.extent(concepts, 1);
  a.span = r.integer("span", a.span);
  a.documents = r.documents();
  return a;
}

Pool pool(const Reader& r) {
  auto a = on_grid<Pool>(r, "hidden", "concepts");
  r.read("hidden", a.hidden, "concepts", a.pooled);
  return a;
}

PoolBackward pool_backward(const Reader& r) {
  auto a = on_grid<PoolBackward>(r, "d_hidden", "d_concepts");
  r.read("d_concepts", a.d_pooled, "d_hidden", a.d_hidden);
  return a;
}

Inject inject(const Reader& r) {
  auto a = on_grid<Inject>(r, "out", "predicted");
  r.read("hidden", a.hidden, "predicted", a.predicted, "out", a.out);
  return a;
}

InjectBackward inject_backward(const Reader& r) {
  auto a = on_grid<InjectBackward>(r, "d_out", "d_predicted");
  r.read("d_out", a.d_out, "d_hidden", a.d_hidden, "d_predicted", a.d_predicted);
  return a;
}

template <class Call>
Call concept_loss(const Reader& r) {
  auto a = on_grid<Call>(r, nullptr, "predicted");
  a.normalization = normalization_of(r, a.normalization);
  a.segments = r.integer("segments", a.segments);
  r.read("predicted", a.predicted, "concepts", a.pooled);
  if constexpr (kIs<Call, ConceptLoss>) {
    r.read("loss", a.loss);
  } else {
    r.read("d_loss", a.d_loss, "d_predicted", a.d_predicted);
  }
  return a;
}

template <class Call>
Call segmented(const Reader& r, const char* rows) {
  auto a = r.begin<Call>("codebook");
  a.concepts = r.extent(rows, 0);
  a.segments = r.extent("codebook", 0);
  a.codewords = r.extent("codebook", 1);
  a.channels = r.extent("codebook", 2);
  r.read("codebook", a.codebook);
  return a;
}

Assign assign(const Reader& r) {
  auto a = segmented<Assign>(r, "concepts");
  r.read("concepts", a.pooled, "index", a.index);
  return a;
}

template <class Call>
Call mixture(const Reader& r) {
  auto a = segmented<Call>(r, "logits");
  a.raw = r.flag("raw");
  r.read("logits", a.logits);
  if constexpr (kIs<Call, Mixture>) {
    r.read("predicted", a.predicted);
  } else {
    r.read("d_predicted", a.d_predicted, "d_logits", a.d_logits, "d_codebook", a.d_codebook);
  }
  return a;
}

template <class Call>
Call vq_loss(const Reader& r) {
  auto a = segmented<Call>(r, "concepts");
  a.normalization = normalization_of(r, a.normalization);
  r.read("concepts", a.pooled, "index", a.index);
  if constexpr (kIs<Call, VqLoss>) {
    a.commitment = r.number("commitment");
    r.read("loss", a.loss);
  } else {
    r.read("d_loss", a.d_loss, "d_codebook", a.d_codebook);
  }
  return a;
}

template <class Call>
Call token_loss(const Reader& r) {
  auto a = r.begin<Call>(kIs<Call, HeadLoss> ? "hidden" : "logits");
  a.tokens = r.extent("labels", 0);
  a.ahead = r.integer("ahead", a.ahead);
  a.documents = r.documents();
  r.read("labels", a.labels, "loss", a.loss, "d_loss", a.d_loss);
  if constexpr (kIs<Call, HeadLoss>) {
    a.vocabulary = r.extent("weight", 0);
    a.width = r.extent("weight", 1);
    a.logits_bytes = std::max(r.integer("logits_bytes", static_cast<int>(a.logits_bytes)), 0);
    r.read("hidden", a.hidden, "weight", a.weight, "d_hidden", a.d_hidden, "d_weight", a.d_weight);
  } else {
    a.vocabulary = r.extent("logits", 1);
    r.read("logits", a.logits, "d_logits", a.d_logits, "row_sums", a.row_sums);
  }
  return a;
}

// The sources are one tensor `name`, or matrices `name`0, `name`1, … with equal strides.
template <class Call>
Call route(const Reader& r, const std::string& name) {
  const assay_tensor* const stacked = r.find(name.c_str());
  const std::string first = stacked != nullptr ? name : name + "0";
  const int axis = stacked != nullptr ? 1 : 0;
  auto a = r.begin<Call>(first.c_str());
  a.tokens = r.extent(first.c_str(), axis);
  a.width = r.extent(first.c_str(), axis + 1);
  Sources& sources = a.sources;
  std::copy_n(r.find(first.c_str())->strides + axis, 2, sources.stride);
  const auto data_of = [&](int j) -> std::optional<const void*> {
    if (stacked == nullptr) {
      const assay_tensor* const one = r.find((name + std::to_string(j)).c_str());
      return one != nullptr ? std::optional<const void*>(one->data) : std::nullopt;
    }
    if (j >= stacked->shape[0]) return std::nullopt;
    return static_cast<const std::byte*>(stacked->data) + j * stacked->strides[0] * size_of(a.type);
  };
  while (const auto data = data_of(sources.count)) {
    if (++sources.count > kMostSources) break;
    sources.data[sources.count - 1] = *data;
  }
  if constexpr (std::derived_from<Call, RouteOutput>) {
    r.read("out", a.out);
  } else {
    r.read("d_out", a.d_out, ("d_" + name).c_str(), a.d_sources);
  }
  if constexpr (requires { a.router; }) {
    a.router.softmax = r.flag("softmax", std::derived_from<Call, CrcInputs>);
    r.read("w1", a.router.w1, "w2", a.router.w2, "bias", a.router.bias);
  }
  if constexpr (requires { a.d_router; })
    r.read("d_w1", a.d_router.w1, "d_w2", a.d_router.w2, "d_bias", a.d_router.bias);
  return a;
}

template <class Call>
Call irc(const Reader& r) {
  return route<Call>(r, "states");
}

template <class Call>
Call crc(const Reader& r) {
  auto a = route<Call>(r, "sources");
  r.read("target", a.target, "scale", a.scale, "norm_weight", a.norm_weight, "norm_bias",
         a.norm_bias);
  if constexpr (kIs<Call, CrcBackward>) {
    r.read("d_target", a.d_target, "d_scale", a.d_scale, "d_norm_weight", a.d_norm_weight,
           "d_norm_bias", a.d_norm_bias);
  }
  return a;
}

template <class Call>
Call attn_res(const Reader& r) {
  auto a = route<Call>(r, "sources");
  r.read("query", a.query);
  if constexpr (kIs<Call, AttnResBackward>) r.read("d_query", a.d_query);
  return a;
}

template <class Call>
Call norm(const Reader& r) {
  auto a = weighted_rows<Call>(r);
  a.width = r.extent("x", 1);
  r.read("bias", a.bias);
  if constexpr (kIs<Call, NormBackward>) r.read("d_bias", a.d_bias);
  return a;
}

template <class Call>
Call norm_rope(const Reader& r) {
  auto a = weighted_rows<Call>(r);
  a.heads = r.extent("x", 1);
  a.head_width = r.extent("x", 2);
  a.per_head = r.flag("per_head");
  a.base = r.number("base", a.base);
  a.documents = r.documents();
  return a;
}

template <class Call>
Call swiglu(const Reader& r) {
  auto a = r.begin<Call>("gate");
  a.tokens = r.extent("gate", 0);
  a.width = r.extent("gate", 1);
  r.read("gate", a.gate, "up", a.up);
  if constexpr (kIs<Call, Swiglu>) {
    r.read("out", a.out);
  } else {
    r.read("d_out", a.d_out, "d_gate", a.d_gate, "d_up", a.d_up);
  }
  return a;
}

template <class Call>
Call step(const Reader& r) {
  auto a = r.begin<Call>("gradient");
  a.rows = r.extent("gradient", 0);
  a.columns = r.extent("gradient", 1);
  a.rate = r.number("rate");
  a.decay = r.number("decay", a.decay);
  r.read("weight", a.weight, "gradient", a.gradient);
  if constexpr (kIs<Call, Muon>) {
    a.momentum = r.number("momentum", a.momentum);
    a.nesterov = r.flag("nesterov", a.nesterov);
    a.update_scale = r.number("update_scale", a.update_scale);
    r.read("buffer", a.buffer);
  } else {
    a.step = static_cast<int64_t>(r.number("step"));
    a.beta1 = r.number("beta1", a.beta1);
    a.beta2 = r.number("beta2", a.beta2);
    a.epsilon = r.number("epsilon", a.epsilon);
    r.read("mean", a.mean, "square", a.square);
  }
  return a;
}

std::span<const assay_kernel> kernels() {
#define ASSAY_OFFER(name, op, read, precision, domain)                                     \
  offer<arguments_of<(read)>>(                                                             \
      "ncp-" name, R"({"op": "ncp.)" op R"(", "device": "cuda", "precision": ")" precision \
                   R"(", "promises": ["deterministic", "graph"], "domain": {)" domain "}}")
#define ASSAY_BOTH(name, op, forward, backward, precision, domain) \
  ASSAY_OFFER(name, op, forward, precision, domain),               \
      ASSAY_OFFER(name "-backward", op "_backward", backward, precision, domain)
#define ASSAY_ROW R"("width": {"max": 8192})"
#define ASSAY_ROUTE ASSAY_ROW R"(, "sources": {"max": 32})"
  static constexpr std::array kKernels{
      ASSAY_BOTH("pool", "pool", pool, pool_backward, "fp32", ""),
      ASSAY_OFFER("assign", "assign", assign, "split", ""),
      ASSAY_BOTH("mixture", "mixture", mixture<Mixture>, mixture<MixtureBackward>, "tensor-core",
                 ""),
      ASSAY_BOTH("shift", "shift", inject, inject_backward, "fp32", ""),
      ASSAY_BOTH("inject", "inject", inject, inject_backward, "fp32", ""),
      ASSAY_BOTH("concept-loss", "concept_loss", concept_loss<ConceptLoss>,
                 concept_loss<ConceptLossBackward>, "fp32", ""),
      ASSAY_BOTH("vq-loss", "vq_loss", vq_loss<VqLoss>, vq_loss<VqLossBackward>, "fp32", ""),
      ASSAY_BOTH("cross-entropy", "cross_entropy", token_loss<CrossEntropy>,
                 token_loss<CrossEntropy>, "fp32", ""),
      ASSAY_BOTH("head-loss", "head_loss", token_loss<HeadLoss>, token_loss<HeadLoss>,
                 "tensor-core", R"("layout": ["contiguous", "padded", "unaligned"])"),
      ASSAY_BOTH("irc", "irc", irc<Irc>, irc<IrcBackward>, "fp32", ASSAY_ROUTE),
      ASSAY_BOTH("crc", "crc", crc<Crc>, crc<CrcBackward>, "fp32", ASSAY_ROUTE),
      ASSAY_BOTH("attn-res", "attn_res", attn_res<AttnRes>, attn_res<AttnResBackward>, "fp32",
                 ASSAY_ROUTE),
      ASSAY_BOTH("rms-norm", "rms_norm", norm<Norm>, norm<NormBackward>, "fp32", ASSAY_ROW),
      ASSAY_BOTH("layer-norm", "layer_norm", norm<Norm>, norm<NormBackward>, "fp32", ASSAY_ROW),
      ASSAY_BOTH("norm-rope", "norm_rope", norm_rope<NormRope>, norm_rope<NormRopeBackward>, "fp32",
                 R"("head_width": {"max": 512})"),
      ASSAY_BOTH("swiglu", "swiglu", swiglu<Swiglu>, swiglu<SwigluBackward>, "fp32", ""),
      ASSAY_OFFER("muon", "muon", step<Muon>, "tensor-core", ""),
      ASSAY_OFFER("adamw", "adamw", step<AdamW>, "fp32", "")};
  return kKernels;
}

}  // namespace
}  // namespace ncp

std::span<const assay_kernel> ncp_kernels() { return ncp::kernels(); }

}  // namespace assay::gpu
