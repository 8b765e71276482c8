#include "assay/properties/worker/serve.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "assay/core/error.h"
#include "assay/core/process.h"
#include "assay/properties/worker/messages.h"

namespace assay {
namespace {

// A plugin's functions have no room for state but the plugin's own context.
struct Serving {
  const Channel* channel = nullptr;
  decltype(assay_kernel::run) run = nullptr;
} serving;

// Once the function has returned, the compiling is over, and only the device can keep us waiting.
assay_status run_and_tell(void* context, const assay_call* call) {
  const assay_status status = serving.run(context, call);
  send_reply(*serving.channel, {.kind = Reply::Kind::launched});
  return status;
}

Reply answer(Runner& runner, const Job& job) {
  try {
    return {.results = runner.run(job)};
  } catch (const Inapplicable& declined) {
    return {.kind = Reply::Kind::inapplicable,
            .text = declined.what(),
            .spent = runner.has_lost_device()};
  } catch (const Declined& declined) {
    return {
        .kind = Reply::Kind::declined, .text = declined.what(), .spent = runner.has_lost_device()};
  } catch (const KernelFault& fault) {
    const bool from_device = std::string_view(fault.what()).starts_with("the device");
    return {.kind = Reply::Kind::fault,
            .text = fault.what(),
            .check = fault.check(),
            .tensor = fault.tensor(),
            .spent = from_device || job.as_graph || runner.has_lost_device()};
  } catch (const InputError& error) {
    return {.kind = Reply::Kind::bad_input, .text = error.what()};
  } catch (const std::bad_alloc&) {
    return {.kind = Reply::Kind::out_of_memory, .spent = true};
  } catch (const std::exception& error) {
    return {.kind = Reply::Kind::fault,
            .text = fmt::format("the kernel threw: {:.2000}", error.what()),
            .check = "error",
            .spent = true};
  }
}

void prepare_process() {
  struct stat shared{};
  if (fstat(Process::kSharedDescriptor, &shared) != 0 || !S_ISSOCK(shared.st_mode)) {
    reject("`assay worker` is started by `assay check` and `assay fuzz`, not by hand");
  }
  fcntl(Process::kSharedDescriptor, F_SETFD, FD_CLOEXEC);
  end_with_parent();
  // A scheduler signals every process of a job. Ending then would look like a crash.
  std::signal(SIGTERM, [](int) {});
  std::signal(SIGINT, [](int) {});
  // Shrinking a crash would leave dozens of core files.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // What a kernel prints just before it crashes is what its author wants to see.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
}

void serve_jobs(const Channel& channel, Target target) {
  serving = {.channel = &channel, .run = target.kernel.functions.run};
  target.kernel.functions.run = run_and_tell;
  LocalRunner runner(target);
  send_reply(channel, {.kind = Reply::Kind::ready});
  for (bool spent = false; !spent;) {
    const double before = runner.kernel_seconds();
    Reply reply = answer(runner, receive_job(channel));
    reply.kernel_seconds = runner.kernel_seconds() - before;
    spent = reply.spent;
    send_reply(channel, reply);
  }
}

}  // namespace

void serve(const std::function<Target()>& load) {
  prepare_process();
  const Channel channel(Process::kSharedDescriptor);
  try {
    serve_jobs(channel, load());
  } catch (const InputError& error) {
    send_reply(channel, {.kind = Reply::Kind::bad_input, .text = error.what()});
  } catch (const std::bad_alloc&) {
    send_reply(channel, {.kind = Reply::Kind::out_of_memory, .spent = true});
  } catch (const ChannelBroken&) {
    return;  // The run is over.
  }
}

}  // namespace assay
