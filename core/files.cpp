#include "assay/core/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "assay/core/error.h"
#include "assay/core/size_limits.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// A file beside its destination, removed unless it is committed.
class Draft {
 public:
  explicit Draft(const fs::path& destination)
      : destination_(destination),
        path_(fmt::format("{}.{}.part", destination.string(), gettid())) {
    std::error_code error;
    if (fs::is_directory(destination, error)) fail("it is a folder");
    if (destination.has_parent_path()) fs::create_directories(destination.parent_path(), error);
    stream_.open(path_, std::ios::binary);
    if (!stream_) fail(last_error());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  std::ostream& stream() { return stream_; }

  void commit() {
    stream_.close();
    if (!stream_) fail(last_error());
    std::error_code error;
    fs::rename(path_, destination_, error);
    if (error) fail(error.message());
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    reject("cannot write {}: {}", destination_.string(), cause);
  }

  fs::path destination_;
  fs::path path_;
  std::ofstream stream_;
};

// /dev/stdout, a pipe and the like must be written in place: a rename would replace them.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path == "/dev/stdout" || path == "/dev/stderr";
}

void append_utf8(std::string& text, uint32_t code) {
  const int tail = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr std::array<uint32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads.at(tail) | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

// Windows PowerShell writes UTF-16 when output is redirected to a file.
std::string from_utf16(std::string_view bytes, const fs::path& path) {
  if (bytes.size() % 2 != 0) reject("cannot read {}: its UTF-16 is cut short", path.string());
  const size_t high = bytes[0] == '\xfe' ? 0 : 1;
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 2 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::ifstream open_file(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) reject("cannot read {}: it is a folder", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) reject("cannot read {}: {}", path.string(), last_error());
  return stream;
}

std::string read_text(const fs::path& path) {
  std::ifstream stream = open_file(path);
  std::error_code unknown;
  const uint64_t size = fs::file_size(path, unknown);
  std::string text;
  // A pipe has no size, and may have no end.
  for (std::array<char, 4096> piece{}; stream;) {
    stream.read(piece.data(), piece.size());
    text.append(piece.data(), stream.gcount());
    if ((!unknown && size > kLargestText) || text.size() > kLargestText) {
      reject("cannot read {}: the limit on text is {} MiB", path.string(), kLargestText >> 20);
    }
  }
  if (stream.bad()) reject("cannot read {}: {}", path.string(), last_error());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return from_utf16(text, path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  if (is_stream(path)) {
    std::ofstream stream(path, std::ios::binary | std::ios::app);
    write(stream);
    if (!stream.flush()) reject("cannot write {}: {}", path.string(), last_error());
    return;
  }
  Draft draft(path);
  write(draft.stream());
  draft.commit();
}

void write_text(const fs::path& path, std::string_view text) {
  write_file(path, [&](std::ostream& stream) { stream << text; });
}

void require_writable(const fs::path& path) {
  if (is_stream(path)) return;
  const Draft probe(path);
}

}  // namespace assay
