// For tests only.
#pragma once

#include <gmock/gmock.h>

#include "assay/core/error.h"

// The statement throws an InputError whose message holds the text.
#define EXPECT_REJECTED(statement, text) \
  EXPECT_THAT([&] { statement; },        \
              ::testing::ThrowsMessage<::assay::InputError>(::testing::HasSubstr(text)))
