#include "assay/properties/worker/messages.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <limits>
#include <thread>

namespace assay {
namespace {

std::array<int, 2> socket_ends() {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  return ends;
}

TEST(Messages, AJobLargerThanTheSocketArrivesBitForBit) {
  const auto ends = socket_ends();
  const Channel near(ends[0]);
  const Channel far(ends[1]);
  Tensor large(DType::bf16, {3, 1 << 22});
  large.set(large.size() - 1, std::numeric_limits<double>::quiet_NaN());
  const Call call{.inputs = {{"large", large}, {"empty", Tensor(DType::int64, {0, 2})}},
                  .options = {{"flag", true},
                              {"count", int64_t{-3}},
                              {"limit", std::numeric_limits<double>::infinity()},
                              {"list", Integers{1, 2}}},
                  .conventions = {{"state", std::string("vk\xff")}}};
  const std::jthread sender([&] {
    send_job(near, {.calls = {{}, call}, .layout = {Layout::padded, "q"}, .as_graph = true});
  });
  const Job job = receive_job(far);
  ASSERT_EQ(job.calls.size(), 2U);
  EXPECT_TRUE(same_bits(job.calls[1].inputs.at("large"), large));
  EXPECT_EQ(job.calls[1].inputs.at("empty").shape(), (Shape{0, 2}));
  EXPECT_TRUE(job.calls[1].options == call.options);
  EXPECT_TRUE(job.calls[1].conventions == call.conventions);
  EXPECT_EQ(job.layout.of("q"), Layout::padded);
  EXPECT_EQ(job.layout.of("k"), Layout::contiguous);
  EXPECT_TRUE(job.as_graph);
}

TEST(Messages, NonsenseAndAClosedEndBreakTheChannel) {
  const auto ends = socket_ends();
  const Channel near(ends[0]);
  Channel(ends[1]).write(std::array<std::byte, 8>{});
  EXPECT_THROW(receive_reply(near), ChannelBroken);
  EXPECT_THROW(receive_reply(near), ChannelBroken);
  EXPECT_THROW(send_job(near, {}), ChannelBroken);
}

}  // namespace
}  // namespace assay
