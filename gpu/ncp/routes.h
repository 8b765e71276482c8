// IRC, CRC and Block AttnRes, for widths up to 8192. See launch.h.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

inline constexpr int kMostSources = 32;

// J matrices [T, d] with the same strides. They need not be stacked.
struct Sources {
  int count = 0;
  // NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
  const void* data[kMostSources] = {};
  int64_t stride[2] = {};
  // NOLINTEND(modernize-avoid-c-arrays)
};

struct Route : Arguments {
  int tokens = 0;  // T
  int width = 0;   // d
  Sources sources;
};
struct RouteOutput {
  Output<2> out;
};
struct RouteGradients {
  Input<2> d_out;
  Output<3> d_sources;
};

struct Router {
  Input<2> w1;
  Input<2> w2;
  Input<1> bias;  // May be null.
  bool softmax = true;
};
struct RouterGradients {
  Output<2> w1;
  Output<2> w2;
  Output<1> bias;  // May be null.
};

struct IrcInputs : Route {
  Router router;
};
struct Irc : IrcInputs, RouteOutput {};
struct IrcBackward : IrcInputs, RouteGradients {
  RouterGradients d_router;
};

struct CrcInputs : Route {
  Input<2> target;
  Router router;  // With softmax.
  Input<1> scale;
  Input<1> norm_weight;
  Input<1> norm_bias;
};
struct Crc : CrcInputs, RouteOutput {};
struct CrcBackward : CrcInputs, RouteGradients {
  Output<2> d_target;
  RouterGradients d_router;
  Output<1> d_scale;
  Output<1> d_norm_weight;
  Output<1> d_norm_bias;
};

struct AttnResInputs : Route {
  Input<1> query;
};
struct AttnRes : AttnResInputs, RouteOutput {};
struct AttnResBackward : AttnResInputs, RouteGradients {
  Output<1> d_query;
};

void enqueue(const Irc& a, Queue& queue);
void enqueue(const IrcBackward& a, Queue& queue);
void enqueue(const Crc& a, Queue& queue);
void enqueue(const CrcBackward& a, Queue& queue);
void enqueue(const AttnRes& a, Queue& queue);
void enqueue(const AttnResBackward& a, Queue& queue);

}  // namespace assay::gpu::ncp
