#include "assay/properties/worker/worker_runner.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "assay/core/error.h"
#include "assay/core/interruption.h"
#include "assay/properties/engine/draw.h"

namespace assay {
namespace {

struct TimedOut : std::exception {};

std::string describe_status(int status) {
  if (WIFEXITED(status)) return fmt::format("a call of exit({})", WEXITSTATUS(status));
  switch (WTERMSIG(status)) {
    case SIGSEGV:
      return "a segmentation fault (SIGSEGV)";
    case SIGBUS:
      return "a bus error (SIGBUS)";
    case SIGABRT:
      return "an abort (SIGABRT)";
    case SIGFPE:
      return "an arithmetic trap (SIGFPE)";
    case SIGILL:
      return "an illegal instruction (SIGILL)";
    case SIGKILL:
      return "SIGKILL, which the system sends when memory runs out";
    default:
      return fmt::format("signal {}", WTERMSIG(status));
  }
}

bool ends_within(const Process& process, double seconds) {
  const Stopwatch watch;
  while (!process.has_ended()) {
    if (watch.seconds() > seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

double input_bytes(const Job& job) {
  size_t bytes = 0;
  for (const Call& call : job.calls) {
    for (const auto& [name, tensor] : call.inputs) bytes += tensor.bytes().size();
  }
  return static_cast<double>(bytes * job.repetition.times);
}

// What a compiler may specialise the call on. Triton also asks whether each size is 1 or a multiple
// of 16, and some compilers take the whole shape.
std::string variant_of(const Operation& operation, const Job& job, const Call& call) {
  std::string variant = fmt::format(
      "{} {} {} {} {} {}",
      to_string(knobs_costing(operation, operation.describe(call), KnobCost::recompiles)),
      to_string(call.options), static_cast<int>(job.layout.layout), job.layout.subject,
      job.as_graph, job.repetition.times);
  for (const auto& [name, tensor] : call.inputs) variant += name + to_string(tensor.shape());
  return variant;
}

}  // namespace

WorkerRunner::WorkerRunner(const Target& target, std::vector<std::string> launcher,
                           const TimeLimits& limits)
    : target_(target), command_(std::move(launcher)), limits_(limits), timeout_(limits) {
  command_.insert(command_.end(), {"worker", target.kernel.address});
  command_.insert(command_.end(), target.flags.begin(), target.flags.end());
}

WorkerRunner::~WorkerRunner() {
  // A worker that ends by itself writes what profilers and coverage tools have gathered.
  constexpr double kSecondsToLeave = 3;
  channel_.reset();
  if (process_ && !interrupted()) ends_within(*process_, kSecondsToLeave);
}

void WorkerRunner::allow(double seconds) {
  allowed_seconds_ = seconds;
  idle_seconds_ = 0;
}

void WorkerRunner::on_idle() {
  if (interrupted()) throw Declined("interrupted");
  idle_seconds_ += Channel::kIdleSeconds;
  // A process that the worker forked can hold the socket open. The first round lets last words in.
  if (!process_->has_ended()) {
    seen_ended_ = false;
  } else if (std::exchange(seen_ended_, true)) {
    throw ChannelBroken("the worker has ended");
  }
  if (!seen_ended_ && idle_seconds_ >= allowed_seconds_) throw TimedOut();
}

void WorkerRunner::dismiss() {
  channel_.reset();
  process_.reset();
  variants_run_.clear();
  seen_ended_ = false;
}

std::string WorkerRunner::cause_of_end() {
  // A process closes its files before it has given back its memory and its device.
  constexpr double kSecondsToDie = 5;
  channel_.reset();
  return ends_within(*process_, kSecondsToDie) ? describe_status(process_->stop())
                                               : "a broken connection to assay";
}

void WorkerRunner::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot connect to a worker");
  }
  channel_.emplace(ends[0], [this] { on_idle(); });
  {
    const Channel other_end(ends[1]);
    process_.emplace(command_, ends[1]);
  }
  allow(limits_.first_call);
  const std::string& address = target_.kernel.address;
  try {
    const Reply reply = receive_reply(*channel_);
    if (reply.kind == Reply::Kind::out_of_memory) throw std::bad_alloc();
    if (reply.kind != Reply::Kind::ready) {
      reject("a worker cannot load {}: {}. Try --in-process", address, reply.text);
    }
  } catch (const ChannelBroken&) {
    if (interrupted()) throw Declined("interrupted");
    reject("a worker cannot load {}: it ended with {}", address, cause_of_end());
  } catch (const TimedOut&) {
    reject("a worker did not load {} within the --compile-timeout of {:g} s", address,
           limits_.first_call);
  }
}

Reply WorkerRunner::exchange(const Job& job) {
  // Forgetting a variant only earns it the longer limit once more.
  constexpr size_t kMostVariants = 1024;
  if (variants_run_.size() > kMostVariants) variants_run_.clear();
  std::vector<std::string> variants;
  size_t first_calls_until = 0;
  for (const Call& call : job.calls) {
    variants.push_back(variant_of(target_.operation(), job, call));
    if (!variants_run_.contains(variants.back())) first_calls_until = variants.size();
  }
  const double bytes = input_bytes(job);
  try {
    allow(timeout_.seconds(true, bytes));
    send_job(*channel_, job);
    for (size_t launched = 0;; ++launched) {
      const bool is_first = launched < first_calls_until;
      allow(timeout_.seconds(is_first, bytes));
      Reply reply = receive_reply(*channel_);
      timeout_.saw_return(is_first, bytes, idle_seconds_);
      if (reply.kind == Reply::Kind::launched) continue;
      if (reply.kind == Reply::Kind::results)
        variants_run_.insert(variants.begin(), variants.end());
      return reply;
    }
  } catch (const ChannelBroken&) {
    if (interrupted()) throw Declined("interrupted");
    throw KernelFault("crash", "", "the kernel's process ended with " + cause_of_end());
  } catch (const TimedOut&) {
    timeout_.saw_hang();
    throw KernelFault("hang", "",
                      fmt::format("the kernel did not finish within {:.3g} s", allowed_seconds_));
  }
}

Results WorkerRunner::run(const Job& job) {
  if (interrupted()) throw Declined("interrupted");
  Reply reply;
  try {
    if (!process_) start();
    reply = exchange(job);
  } catch (...) {
    dismiss();
    throw;
  }
  kernel_seconds_ += reply.kernel_seconds;
  if (reply.spent) dismiss();
  switch (reply.kind) {
    case Reply::Kind::declined:
      throw Declined(reply.text);
    case Reply::Kind::inapplicable:
      throw Inapplicable(reply.text);
    case Reply::Kind::fault:
      throw KernelFault(reply.check, reply.tensor, reply.text);
    case Reply::Kind::bad_input:
      throw InputError(reply.text);
    case Reply::Kind::out_of_memory:
      throw std::bad_alloc();
    default:
      return std::move(reply.results);
  }
}

}  // namespace assay
