// A kernel's name and its error text may be any bytes. These keep them text, wherever they go.
#pragma once

#include <string>
#include <string_view>

namespace assay {

// Valid UTF-8 in which only the line feed is left of the control characters.
std::string plain_text(std::string_view bytes);
// For HTML and XML, in an element or in a quoted attribute.
std::string markup_text(std::string_view bytes);
// For Markdown, on one line, so also in a table's cell.
std::string markdown_text(std::string_view bytes);

}  // namespace assay
