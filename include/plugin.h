/* The interface between assay and a kernel in a shared library. Self-contained C99: copy this file
 * into your project, define assay_plugin_entry, and run `assay check libmine.so`.
 *
 * assay owns every pointer that it passes in, for the length of the call. The plugin owns what it
 * returns, until the process ends. */
#ifndef ASSAY_PLUGIN_H
#define ASSAY_PLUGIN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASSAY_PLUGIN_VERSION 1
#define ASSAY_MAX_RANK 8

typedef enum {
  ASSAY_FP64,
  ASSAY_FP32,
  ASSAY_FP16,
  ASSAY_BF16,
  ASSAY_INT64,
  ASSAY_INT32,
  ASSAY_INT16,
  ASSAY_INT8,
  ASSAY_UINT8,
  ASSAY_BOOL
} assay_dtype;

typedef enum {
  ASSAY_OK,
  ASSAY_DECLINED, /* The kernel does not cover this call. That is no failure. */
  ASSAY_FAILED
} assay_status;

typedef struct {
  const char* name;
  void* data; /* On the device that the kernel declares. */
  assay_dtype dtype;
  int32_t rank;
  int64_t shape[ASSAY_MAX_RANK];
  int64_t strides[ASSAY_MAX_RANK]; /* In elements. */
} assay_tensor;

typedef struct {
  const char* name;
  double value; /* A flag is 0 or 1. */
} assay_option;

typedef struct {
  const assay_tensor* tensors; /* Inputs and outputs. An absent optional input is not listed. */
  size_t tensor_count;
  const assay_option* options;
  size_t option_count;
  void* stream;    /* A cudaStream_t, or NULL on the CPU. */
  void* workspace; /* As many bytes as the kernel asked for, holding anything. */
  size_t workspace_bytes;
  char* message; /* Room for the reason of a status other than ASSAY_OK. */
  size_t message_capacity;
} assay_call;

typedef struct {
  const char* name;
  /* JSON: the operation, device, precision class, domain and conventions. */
  const char* declaration;
  assay_status (*run)(void* context, const assay_call* call);

  /* The rest may be NULL. */
  void* context;
  size_t (*workspace_bytes)(void* context, const assay_call* call);
  /* For state that the kernel keeps in a form of its own. load_state comes before a case's first
   * call and takes the in-out tensors; read_state comes after each call and writes them. */
  assay_status (*load_state)(void* context, const assay_call* call);
  assay_status (*read_state)(void* context, const assay_call* call);
} assay_kernel;

/* A kind of memory, with a stream to run on. assay brings "cpu" and "cuda". A function returns
 * NULL, or the text of its error. Copies are complete when they return. */
typedef struct {
  const char* name;
  const char* (*open)(const char** model, void** stream);
  const char* (*allocate)(size_t bytes, void** memory);
  const char* (*release)(void* memory, size_t bytes);
  const char* (*upload)(void* to, const void* from, size_t bytes);
  const char* (*download)(void* to, const void* from, size_t bytes);
  const char* (*synchronize)(void);
  /* May be NULL. The work between the two is recorded as a graph, which end_graph then runs. */
  const char* (*begin_graph)(void);
  const char* (*end_graph)(void);
} assay_device;

typedef struct {
  uint32_t version; /* ASSAY_PLUGIN_VERSION */
  const assay_kernel* kernels;
  size_t kernel_count;
  const assay_device* device; /* NULL, unless the plugin brings a device. */
} assay_plugin;

__attribute__((visibility("default"))) const assay_plugin* assay_plugin_entry(void);

/* NULL if the call has no such tensor. */
static inline const assay_tensor* assay_find_tensor(const assay_call* call, const char* name) {
  for (size_t i = 0; i < call->tensor_count; ++i) {
    if (strcmp(call->tensors[i].name, name) == 0) return &call->tensors[i];
  }
  return NULL;
}

static inline double assay_find_option(const assay_call* call, const char* name, double fallback) {
  for (size_t i = 0; i < call->option_count; ++i) {
    if (strcmp(call->options[i].name, name) == 0) return call->options[i].value;
  }
  return fallback;
}

/* return assay_explain(call, ASSAY_DECLINED, "K must be 128"); */
static inline assay_status assay_explain(const assay_call* call, assay_status status,
                                         const char* reason) {
  (void)snprintf(call->message, call->message_capacity, "%s", reason);
  return status;
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
