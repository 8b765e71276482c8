// libassay_mishaps.so, for tests: a correct kernel, and the ways in which one takes a process down.
// Those that go wrong do so above 40 tokens, so that there is something to shrink.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "assay/cpu/delta/kernels.h"

namespace {

int64_t tokens_of(const assay_call* call) { return assay_find_tensor(call, "q")->shape[0]; }
bool is_long(const assay_call* call) { return tokens_of(call) > 40; }

assay_status run_correctly(const assay_call* call) {
  return assay::delta::cpu_prefill_kernels().front().run(nullptr, call);
}

template <void (*kMishap)()>
assay_status when_long(void* /*context*/, const assay_call* call) {
  if (is_long(call)) kMishap();
  return run_correctly(call);
}

void segfault() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

void aborts() { std::abort(); }
void exits() { std::exit(0); }
void throws() { throw std::runtime_error("out of cheese"); }
void prints() { std::puts("chatter"); }

void hangs() {
  while (true) pause();
}

// As a compiler's pool of processes does, the child holds on to the worker's socket.
void forks_and_aborts() {
  if (fork() == 0) hangs();
  std::abort();
}

void interrupts() {
  kill(getppid(), SIGINT);
  hangs();
}

assay_status compiles(void* /*context*/, const assay_call* call) {
  static std::set<int64_t> compiled;
  if (compiled.insert(tokens_of(call)).second) sleep(1);
  return run_correctly(call);
}

// Returns at once when short. When long, the device stores to address 8.
assay_status stores_illegally(void* /*context*/, const assay_call* call) {
  constexpr const char* kCode = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry stray() { .reg .b64 at; mov.b64 at, 8; st.global.b64 [at], at; ret; })";
  if (!is_long(call)) return assay_explain(call, ASSAY_DECLINED, "too short to go wrong");
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto succeeds = [&](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...) ==
           0;
  };
  void* module = nullptr;
  void* function = nullptr;
  void** const none = nullptr;
  const bool launched =
      succeeds("cuModuleLoadData", &module, kCode) &&
      succeeds("cuModuleGetFunction", &function, module, "stray") &&
      succeeds("cuLaunchKernel", function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, call->stream, none, none);
  return launched ? ASSAY_OK : assay_explain(call, ASSAY_FAILED, "the launch failed");
}

assay_kernel kernel(const char* name, decltype(assay_kernel::run) run,
                    const char* declaration = R"({"op": "delta.prefill", "precision": "fp32"})") {
  assay_kernel result{};
  result.name = name;
  result.declaration = declaration;
  result.run = run;
  return result;
}

}  // namespace

const assay_plugin* assay_plugin_entry() {
  static const std::array kernels{
      kernel("segfaults", when_long<segfault>),
      kernel("aborts", when_long<aborts>),
      kernel("forks-and-aborts", when_long<forks_and_aborts>),
      kernel("exits", when_long<exits>),
      kernel("throws", when_long<throws>),
      kernel("hangs", when_long<hangs>),
      kernel("interrupts", when_long<interrupts>),
      kernel("prints", when_long<prints>),
      kernel("compiles", compiles),
      kernel("illegal-access", stores_illegally, R"({"op": "delta.prefill", "device": "cuda"})")};
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, kernels.data(), kernels.size(), nullptr};
  return &plugin;
}
