#include <gtest/gtest.h>
#include <jansson.h>

#include <string>

extern "C" {
#include "base/json_text.h"
#include "base/memory.h"
}

namespace {

// The key is long enough that the text must grow within it.
TEST(JsonText, IsWholeOrAbsentWhicheverAllocationFails) {
  const std::string key(100, 'k');
  const std::string value(300, 'v');
  json_t *tree = json_pack("{ss}", key.c_str(), value.c_str());
  const std::string whole = "{\"" + key + "\": \"" + value + "\"}";
  long successes = 0;
  for (bool failed = true; failed; successes++) {
    memory_fail_after(successes);
    char *text = json_text_of(tree, 0);
    failed = memory_fail_after(-1) < 0;
    EXPECT_STREQ(text, failed ? nullptr : whole.c_str()) << "after " << successes;
    memory_free(text);
  }
  EXPECT_GT(successes, 2);
  json_decref(tree);
}

}  // namespace
