#include "assay/report/escape.h"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <cstdint>
#include <optional>

namespace assay {
namespace {

struct Character {
  uint32_t code;
  size_t length;
};

// Nothing if the bytes do not start with a character that XML allows.
std::optional<Character> first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return Character{lead, 1};
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length) return std::nullopt;
  uint32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  if (code < kLeast.at(length) || code > 0x10ffff || is_surrogate || (code | 1) == 0xffff) {
    return std::nullopt;
  }
  return Character{code, length};
}

// Those that steer a terminal, and those that reverse the direction of what follows.
bool is_control(uint32_t code) {
  return (code < 0x20 && code != '\n') || (code >= 0x7f && code < 0xa0) ||
         (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

template <class Predicate>
std::string with_references(std::string_view bytes, Predicate needs_reference) {
  std::string text;
  for (const unsigned char letter : plain_text(bytes)) {
    text += needs_reference(letter) ? fmt::format("&#{};", int{letter})
                                    : std::string(1, static_cast<char>(letter));
  }
  return text;
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto character = first_character(bytes);
    if (!character) {
      text += "\ufffd";
    } else {
      text += is_control(character->code) ? " " : bytes.substr(0, character->length);
    }
    bytes.remove_prefix(character ? character->length : 1);
  }
  return text;
}

std::string markup_text(std::string_view bytes) {
  return with_references(bytes, [](unsigned char letter) {
    return std::string_view("<>&\"'\n").find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

std::string markdown_text(std::string_view bytes) {
  return with_references(bytes, [](unsigned char letter) {
    return letter == '\n' ||
           (std::ispunct(letter) != 0 && letter != '/' && letter != '-' && letter != ',');
  });
}

}  // namespace assay
