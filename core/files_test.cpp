#include "assay/core/files.h"

#include "assay/core/outputs.h"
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

TEST(Files, ASymbolicLinkIsWrittenThrough) {
  const ScratchFolder folder;
  std::filesystem::create_symlink("below/file", folder / "inner");
  std::filesystem::create_symlink("inner", folder / "link");
  for (const char* text : {"through a link to nothing", "through a link to a file"}) {
    write_text(folder / "link", text);
    EXPECT_REJECTED(write_file(folder / "link", [](std::ostream&) { reject("cut"); }), "cut");
    EXPECT_EQ(read_text(folder / "below/file"), text);
    EXPECT_EQ(std::filesystem::read_symlink(folder / "link"), "inner");
  }
  std::filesystem::create_symlink("loop", folder / "loop");
  EXPECT_REJECTED(write_text(folder / "loop", ""), "form a loop");
}

TEST(Files, NoOutputIsAnInputOrAnotherOutputUnderAnyName) {
  const ScratchFolder folder;
  write_text(folder / "file", "");
  std::filesystem::create_symlink("file", folder / "soft");
  std::filesystem::create_hard_link(folder / "file", folder / "hard");
  std::filesystem::create_directory_symlink(".", folder / "here");
  for (const char* name :
       {"file", "./file", "absent/../file", "absent/../soft", "soft", "hard", "here/file"}) {
    EXPECT_REJECTED(require_safe_outputs({folder / name}, {folder / "file"}), "is an input");
    EXPECT_REJECTED(require_safe_outputs({folder / name, folder / "file"}, {}), "two outputs");
  }
  std::filesystem::create_symlink("new", folder / "dangling");
  for (const char* name : {"here/new", "dangling", "new/below"}) {
    EXPECT_REJECTED(require_safe_outputs({folder / "new", folder / name}, {}), "two outputs");
    EXPECT_REJECTED(require_safe_outputs({folder / "new"}, {}, {folder / name}), "two outputs");
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "new"));
  require_safe_outputs({folder / "new/a", folder / "new/ab", ""}, {folder / "file", ""},
                       {folder / "new"});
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
