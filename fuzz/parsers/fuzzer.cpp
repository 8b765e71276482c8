// libFuzzer's entry points. An input's first byte chooses the parser, so one process covers all.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/random.h"
#include "assay/fuzz/parsers/targets.h"

namespace {

// Changes one number or word, and so mostly leaves the JSON around it valid.
void replace_word(std::string& text, assay::Random random) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::string_view kWord = "0123456789_-.abcdefghijklmnopqrstuvwxyzBFIU";
  constexpr auto kValues = std::to_array<std::string_view>({"0",
                                                            "1",
                                                            "2",
                                                            "3",
                                                            "7",
                                                            "-1",
                                                            "0.5",
                                                            "65536",
                                                            "1048576",
                                                            "4294967296",
                                                            "1e308",
                                                            "1e-320",
                                                            "9223372036854775807",
                                                            "9223372036854775808",
                                                            "18446744073709551615",
                                                            "null",
                                                            "true",
                                                            "false",
                                                            "[]",
                                                            "[0]",
                                                            "{}",
                                                            "1,1"});
  const auto word_after = [&](assay::Random place, std::string_view starts) {
    const size_t at = text.find_first_of(starts, 1 + place.below(std::ssize(text)));
    if (at == std::string::npos) return std::pair<size_t, size_t>(text.size(), 0);
    const size_t begin = std::max<size_t>(text.find_last_not_of(kWord, at) + 1, 1);
    return std::pair(begin, text.find_first_not_of(kWord, at) - begin);
  };
  const bool is_number = random["kind"].below(4) > 0;
  const auto [begin, length] = word_after(random["to"], is_number ? kDigits : kWord);
  const auto [other, other_length] = word_after(random["from"], kWord);
  text.replace(begin, length,
               random["source"].below(4) > 0 ? std::string(kValues[random.below(kValues.size())])
                                             : text.substr(other, other_length));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.

// Writes the seeds to the folder in ASSAY_FUZZ_SEEDS. A seed that its parser refuses ends the run,
// since mutations of it would never get past the first check.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = std::getenv("ASSAY_FUZZ_SEEDS");
  if (folder == nullptr) return 0;
  char selector = 0;
  for (const auto& target : assay::fuzz::parser_targets()) {
    int count = 0;
    for (const std::string& seed : target.seeds()) {
      target.parse(seed);
      assay::write_text(fmt::format("{}/{}-{}", folder, target.name, count++), selector + seed);
    }
    ++selector;
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t largest);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t largest,
                                          unsigned seed) {
  if (size == 0 || seed % 3 == 0) return LLVMFuzzerMutate(data, size, largest);
  std::string text(data, data + size);
  replace_word(text, assay::Random(seed));
  return text.copy(reinterpret_cast<char*>(data), largest);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const auto& targets = assay::fuzz::parser_targets();
  try {
    targets[data[0] % targets.size()].parse({data + 1, data + size});
  } catch (const assay::InputError& error) {
    if (*error.what() == '\0') std::abort();
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
