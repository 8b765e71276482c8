/* ggml's gated delta net as a plugin, with a kernel for each backend that is installed. It needs
 * neither Python nor the CUDA Toolkit. GGML is where llama.cpp is installed, as in $CONDA_PREFIX.
 *
 *   cc -O2 -shared -fPIC -iquote core -I$GGML/include audit/ggml/plugin.c \
 *      -o libggml_plugin.so -L$GGML/lib -Wl,-rpath,$GGML/lib -lggml-base -ldl
 *   assay check libggml_plugin.so:cpu
 *
 * It is written for llama.cpp b9222. Other builds lay the state out differently. */
#include "plugin.h"

#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

/* ggml does its own uploads, so to assay every backend is on the CPU. */
static const char declaration[] =
    "{\"op\": \"delta.prefill\", \"device\": \"cpu\", \"precision\": \"fp32\","
    " \"allocates_outputs\": true,"
    " \"conventions\": {\"state\": \"vk\", \"heads\": \"tiled\", \"norm\": \"max\"},"
    " \"domain\": {\"dtype\": \"fp32\", \"square\": true, \"updates\": 1, \"packed\": false,"
    " \"scale\": \"default\", \"layout\": \"contiguous\", \"tokens\": {\"min\": 1}}}";

typedef struct {
  const char* name;
  ggml_backend_reg_t (*registry)(void);
  ggml_backend_t instance; /* Made by the first call. */
} Backend;

typedef struct {
  struct ggml_tensor *q, *k, *v, *g, *beta, *state, *result;
} Graph;

/* ggml lists a tensor's axes from the innermost. Its result is o, and then the states. */
static Graph build(struct ggml_context* context, const assay_call* call) {
  const int64_t* keys = assay_find_tensor(call, "k")->shape;
  const int64_t* states = assay_find_tensor(call, "final_state")->shape;
  const int64_t sequences = states[0];
  const int64_t heads = states[1];
  const int64_t size = states[2];
  const int64_t length = keys[0] / sequences;
  Graph graph = {
      .q = ggml_new_tensor_4d(context, GGML_TYPE_F32, size, keys[1], length, sequences),
      .k = ggml_new_tensor_4d(context, GGML_TYPE_F32, size, keys[1], length, sequences),
      .v = ggml_new_tensor_4d(context, GGML_TYPE_F32, size, heads, length, sequences),
      .g = ggml_new_tensor_4d(context, GGML_TYPE_F32, 1, heads, length, sequences),
      .beta = ggml_new_tensor_4d(context, GGML_TYPE_F32, 1, heads, length, sequences),
      .state = ggml_new_tensor_3d(context, GGML_TYPE_F32, size * size * heads, 1, sequences)};
  const int normalises = assay_find_option(call, "l2norm", 0) != 0;
  struct ggml_tensor* q = normalises ? ggml_l2_norm(context, graph.q, 1e-6F) : graph.q;
  struct ggml_tensor* k = normalises ? ggml_l2_norm(context, graph.k, 1e-6F) : graph.k;
  graph.result = ggml_gated_delta_net(context, q, k, graph.v, graph.g, graph.beta, graph.state);
  return graph;
}

/* A gate or a state that the call lacks is zero. */
static void upload(struct ggml_tensor* tensor, const assay_call* call, const char* name) {
  const assay_tensor* given = assay_find_tensor(call, name);
  if (given != NULL) {
    ggml_backend_tensor_set(tensor, given->data, 0, ggml_nbytes(tensor));
  } else {
    ggml_backend_tensor_memset(tensor, 0, 0, ggml_nbytes(tensor));
  }
}

static assay_status compute(ggml_backend_t backend, struct ggml_context* context,
                            const assay_call* call) {
  const Graph graph = build(context, call);
  if (!ggml_backend_supports_op(backend, graph.result))
    return assay_explain(call, ASSAY_DECLINED, "the backend does not support these sizes");
  struct ggml_cgraph* nodes = ggml_new_graph(context);
  ggml_build_forward_expand(nodes, graph.result);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
  if (buffer == NULL) return assay_explain(call, ASSAY_DECLINED, "the backend is out of memory");

  ggml_backend_buffer_clear(buffer, 0xff); /* What is never written then reads as NaN. */
  upload(graph.q, call, "q");
  upload(graph.k, call, "k");
  upload(graph.v, call, "v");
  upload(graph.g, call, "g");
  upload(graph.beta, call, "beta");
  upload(graph.state, call, "initial_state");
  const enum ggml_status status = ggml_backend_graph_compute(backend, nodes);
  const size_t output_bytes = ggml_nbytes(graph.v);
  ggml_backend_tensor_get(graph.result, assay_find_tensor(call, "o")->data, 0, output_bytes);
  ggml_backend_tensor_get(graph.result, assay_find_tensor(call, "final_state")->data, output_bytes,
                          ggml_nbytes(graph.state));
  ggml_backend_buffer_free(buffer);
  if (status == GGML_STATUS_SUCCESS) return ASSAY_OK;
  return assay_explain(call, ASSAY_FAILED, ggml_status_to_string(status));
}

static assay_status run(void* chosen, const assay_call* call) {
  Backend* backend = chosen;
  if (backend->instance == NULL) {
    ggml_backend_reg_t registry = backend->registry();
    if (registry != NULL && ggml_backend_reg_dev_count(registry) > 0)
      backend->instance = ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), NULL);
  }
  if (backend->instance == NULL)
    return assay_explain(call, ASSAY_DECLINED, "the backend has no device");
  enum { kMostTensors = 16 };
  const struct ggml_init_params room = {
      .mem_size = kMostTensors * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true};
  struct ggml_context* context = ggml_init(room);
  const assay_status status = compute(backend->instance, context, call);
  ggml_free(context);
  return status;
}

/* A backend is a library of its own, named after it. */
static int load(Backend* backend) {
  char name[64];
  (void)snprintf(name, sizeof name, "libggml-%s.so", backend->name);
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) return 0;
  (void)snprintf(name, sizeof name, "ggml_backend_%s_reg",
                 strcmp(backend->name, "vulkan") == 0 ? "vk" : backend->name);
  *(void**)&backend->registry = dlsym(library, name);
  return backend->registry != NULL;
}

const assay_plugin* assay_plugin_entry(void) {
  enum { kBackends = 4 };
  static Backend backends[kBackends] = {
      {.name = "cpu"}, {.name = "cuda"}, {.name = "vulkan"}, {.name = "sycl"}};
  static assay_kernel kernels[kBackends];
  static assay_plugin plugin = {ASSAY_PLUGIN_VERSION, kernels, 0, NULL};
  if (plugin.kernel_count > 0) return &plugin;
  for (Backend* backend = backends; backend < backends + kBackends; ++backend) {
    if (!load(backend)) continue;
    kernels[plugin.kernel_count++] = (assay_kernel){
        .name = backend->name, .declaration = declaration, .run = run, .context = backend};
  }
  return &plugin;
}
