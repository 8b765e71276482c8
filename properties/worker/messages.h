// What assay and its worker say to each other. Both are the same program, so the bytes are no
// format that anyone else may rely on. Elements move straight between a tensor and the socket.
#pragma once

#include <cstdint>
#include <string>

#include "assay/core/size_limits.h"
#include "assay/properties/engine/runner.h"
#include "assay/properties/worker/channel.h"

namespace assay {

struct Reply {
  enum class Kind : uint8_t {
    ready,     // The target is loaded.
    launched,  // The kernel's function has returned from one call. More follows.
    results,
    declined,
    inapplicable,
    fault,
    bad_input,
    out_of_memory,
  };

  Kind kind = Kind::results;
  Results results{};
  std::string text{};
  std::string check{};  // As in KernelFault.
  std::string tensor{};
  double kernel_seconds = 0;
  bool spent = false;  // The worker can run nothing more.
};

// These throw ChannelBroken.
void send_job(const Channel& channel, const Job& job);
Job receive_job(const Channel& channel);
void send_reply(const Channel& channel, const Reply& reply);
Reply receive_reply(const Channel& channel, double largest_tensor = case_memory_limit());

}  // namespace assay
