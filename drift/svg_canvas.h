// The few SVG elements that our figures are made of.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "assay/report/escape.h"

namespace assay {

class SvgCanvas {
 public:
  static constexpr const char* kCentred = R"(text-anchor="middle")";
  static constexpr const char* kRightAligned = R"(text-anchor="end")";
  static constexpr const char* kHeading = R"(font-weight="bold")";
  static constexpr const char* kFaint = R"(fill="#555")";

  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    body_ += fmt::format(element, std::forward<Args>(args)...) + "\n";
  }

  void text(double x, double y, std::string_view words, std::string_view style = "") {
    add(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, style, markup_text(words));
  }

  void caption(std::string_view title, std::string_view note) {
    text(16, 26, title, R"(font-size="16" font-weight="bold")");
    text(16, 45, note, kFaint);
  }

  // On white, so that it can be read on a dark page too.
  std::string document(double width, double height) const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" )"
        R"(viewBox="0 0 {0:.0f} {1:.0f}" font-family="sans-serif" font-size="12">)"
        "\n"
        R"(<rect width="100%" height="100%" fill="white"/>)"
        "\n{2}</svg>\n",
        width, height, body_);
  }

 private:
  std::string body_;
};

}  // namespace assay
