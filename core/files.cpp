#include "assay/core/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "assay/core/error.h"
#include "assay/core/outputs.h"
#include "assay/core/size_limits.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// A file beside its destination, removed unless it is committed.
class Draft {
 public:
  explicit Draft(const fs::path& name)
      : name_(name),
        destination_(destination_of(name)),
        path_(fmt::format("{}.{}.part", destination_.string(), gettid())) {
    std::error_code error;
    if (fs::is_directory(destination_, error)) fail("it is a folder");
    fs::create_directories(destination_.parent_path(), error);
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
    reject("cannot write {}: {}", name_.string(), cause);
  }

  fs::path name_;
  fs::path destination_;
  fs::path path_;
  std::ofstream stream_;
};

// /dev/stdout, a pipe and the like must be written in place: a rename would replace them.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path == "/dev/stdout" || path == "/dev/stderr";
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
  if (text.find('\0') != std::string::npos)
    reject("cannot read {}: it is not UTF-8 text", path.string());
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
