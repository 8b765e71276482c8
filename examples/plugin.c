/* The gated delta rule on the CPU, as a plugin.
 *
 *   cc -O2 -shared -fPIC -iquote core examples/plugin.c -o libexample.so -lm
 *   assay check libexample.so
 */
#include "plugin.h"

#include <math.h>

static void* data_of(const assay_call* call, const char* name) {
  return assay_find_tensor(call, name)->data;
}

/* One token of one head. `state` is rows × columns. */
static void step(float* state, int64_t rows, int64_t columns, const float* q, const float* k,
                 const float* v, float beta, float decay, float* o) {
  for (int64_t j = 0; j < columns; ++j) {
    float recalled = 0;
    for (int64_t i = 0; i < rows; ++i) recalled += k[i] * (state[i * columns + j] *= decay);
    float read = 0;
    for (int64_t i = 0; i < rows; ++i)
      read += q[i] * (state[i * columns + j] += k[i] * beta * (v[j] - recalled));
    o[j] = read / sqrtf((float)rows);
  }
}

static assay_status run(void* context, const assay_call* call) {
  (void)context;
  const assay_tensor* states = assay_find_tensor(call, "final_state");
  const int64_t tokens = assay_find_tensor(call, "q")->shape[0];
  const int64_t heads = states->shape[1];
  const int64_t rows = states->shape[2];
  const int64_t columns = states->shape[3];
  const float* q = data_of(call, "q");
  const float* k = data_of(call, "k");
  const float* v = data_of(call, "v");
  const float* beta = data_of(call, "beta");
  const float* g = data_of(call, "g");
  const float* initial = data_of(call, "initial_state");
  float* o = data_of(call, "o");
  float* state = states->data;

  for (int64_t i = 0; i < heads * rows * columns; ++i) state[i] = initial[i];
  for (int64_t t = 0; t < tokens; ++t) {
    for (int64_t h = 0; h < heads; ++h) {
      const int64_t at = t * heads + h;
      step(state + h * rows * columns, rows, columns, q + at * rows, k + at * rows,
           v + at * columns, beta[at], expf(g[t * heads + h]), o + at * columns);
    }
  }
  return ASSAY_OK;
}

const assay_plugin* assay_plugin_entry(void) {
  static const assay_kernel kernel = {
      .name = "example",
      .declaration =
          "{\"op\": \"delta.prefill\", \"precision\": \"fp32\", \"domain\": {"
          "\"dtype\": \"fp32\", \"layout\": \"contiguous\", \"sequences\": 1, \"group\": 1,"
          "\"updates\": 1, \"gate\": true, \"initial_state\": true, \"l2norm\": false,"
          "\"scale\": \"default\"}}",
      .run = run};
  static const assay_plugin plugin = {ASSAY_PLUGIN_VERSION, &kernel, 1, NULL};
  return &plugin;
}
