// One end of the socket between assay and its worker.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>

namespace assay {

// The other end has gone, or sent nonsense.
class ChannelBroken : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Channel {
 public:
  static constexpr double kIdleSeconds = 0.05;

  // Owns the descriptor. `on_idle` is called after each kIdleSeconds in which nothing could move,
  // and may throw. Counting those calls gives a time that leaves out a suspension, as by Ctrl-Z.
  explicit Channel(int descriptor, std::function<void()> on_idle = {});
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // These throw ChannelBroken.
  void write(std::span<const std::byte> bytes) const;
  void read(std::span<std::byte> bytes) const;

 private:
  // How many bytes a send or recv moved. If none could move, waits for `event`.
  size_t moved(ptrdiff_t result, short event) const;

  int descriptor_;
  std::function<void()> on_idle_;
};

}  // namespace assay
