#include <assay/properties/assertion.h>

#include <cmath>

namespace {

constexpr const char* kDeclaration = R"({
  "op": "delta.prefill", "precision": "fp32",
  "domain": {"dtype": "fp32", "layout": "contiguous", "sequences": 1, "value_heads": 1,
             "updates": 1, "gate": false, "initial_state": false, "l2norm": false}})";

float* data_of(const assay_call& call, const char* name) {
  return static_cast<float*>(assay_find_tensor(&call, name)->data);
}

// A CUDA kernel would be launched here, on call.stream.
assay_status delta_rule(const assay_call& call) {
  const int64_t tokens = assay_find_tensor(&call, "q")->shape[0];
  const int64_t rows = assay_find_tensor(&call, "k")->shape[2];
  const int64_t columns = assay_find_tensor(&call, "v")->shape[2];
  const double scale = assay_find_option(&call, "scale", 1 / std::sqrt(rows));
  float* state = data_of(call, "final_state");
  for (int64_t i = 0; i < rows * columns; ++i) state[i] = 0;
  for (int64_t t = 0; t < tokens; ++t) {
    const float* q = data_of(call, "q") + t * rows;
    const float* k = data_of(call, "k") + t * rows;
    const float* v = data_of(call, "v") + t * columns;
    const float beta = data_of(call, "beta")[t];
    float* o = data_of(call, "o") + t * columns;
    for (int64_t j = 0; j < columns; ++j) {
      float missing = v[j];
      for (int64_t i = 0; i < rows; ++i) missing -= k[i] * state[i * columns + j];
      float read = 0;
      for (int64_t i = 0; i < rows; ++i)
        read += q[i] * (state[i * columns + j] += k[i] * beta * missing);
      o[j] = static_cast<float>(scale * read);
    }
  }
  return ASSAY_OK;
}

TEST(Kernel, PassesAsAFunction) {
  EXPECT_TRUE(assay::kernel_passes(kDeclaration, delta_rule, {.families = {"ordinary"}}));
}

TEST(Kernel, PassesAsAPlugin) {
  EXPECT_TRUE(assay::plugin_passes(MY_PLUGIN, "{}", {.families = {"ordinary"}}));
}

}  // namespace
