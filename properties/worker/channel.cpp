#include "assay/properties/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace assay {

Channel::Channel(int descriptor, std::function<void()> on_idle)
    : descriptor_(descriptor), on_idle_(std::move(on_idle)) {
  // Fewer switches between the two processes on a case of gigabytes. The system may grant less.
  const int buffer_bytes = 4 << 20;
  setsockopt(descriptor_, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
}

Channel::~Channel() { close(descriptor_); }

size_t Channel::moved(ptrdiff_t result, short event) const {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    throw ChannelBroken("the connection was closed");
  }
  pollfd request{.fd = descriptor_, .events = event, .revents = 0};
  const int milliseconds = on_idle_ ? static_cast<int>(kIdleSeconds * 1000) : -1;
  if (poll(&request, 1, milliseconds) == 0) on_idle_();
  return 0;
}

void Channel::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        moved(send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT));
  }
}

void Channel::read(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    bytes =
        bytes.subspan(moved(recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT), POLLIN));
  }
}

}  // namespace assay
