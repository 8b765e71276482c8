#include "assay/core/files.h"

#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"

namespace assay {
namespace {

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const ScratchFolder folder;
  write_text(folder / "file", "old");
  const auto write_half = [](std::ostream& stream) {
    stream << "half";
    reject("interrupted");
  };
  EXPECT_REJECTED(write_file(folder / "file", write_half), "interrupted");
  EXPECT_EQ(read_text(folder / "file"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const ScratchFolder folder;
  write_text(folder / "file", "");
  EXPECT_REJECTED(open_file(folder / "absent"), "absent: No such file");
  EXPECT_REJECTED(open_file(folder.path()), "it is a folder");
  EXPECT_REJECTED(require_writable(folder / "file/below"), "file/below");
}

TEST(Files, TextIsUtf8OfLimitedSize) {
  using namespace std::string_literals;
  const ScratchFolder folder;
  write_text(folder / "text", "\xff\xfe{\0}\0"s);
  EXPECT_REJECTED(read_text(folder / "text"), "text: it is not UTF-8 text");
  std::filesystem::resize_file(folder / "text", 257 << 20);
  EXPECT_REJECTED(read_text(folder / "text"), "the limit on text is 256 MiB");
}

}  // namespace
}  // namespace assay
