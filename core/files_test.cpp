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

TEST(Files, TextLoadsAsUtf8WhateverItsByteOrderMark) {
  using namespace std::string_literals;
  const ScratchFolder folder;
  for (const std::string& bytes : {"\xef\xbb\xbf{é𝓽"s, "\xff\xfe{\0\xe9\0\x35\xd8\xfd\xdc"s,
                                   "\xfe\xff\0{\0\xe9\xd8\x35\xdc\xfd"s}) {
    write_text(folder / "text", bytes);
    EXPECT_EQ(read_text(folder / "text"), "{é𝓽");
  }
  std::filesystem::resize_file(folder / "text", 257 << 20);
  EXPECT_REJECTED(read_text(folder / "text"), "the limit on text is 256 MiB");
}

}  // namespace
}  // namespace assay
