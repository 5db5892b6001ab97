#include "tests/support/support.h"

extern "C" {
#include "base/arena.h"
#include "base/file.h"
}

namespace {

TEST(Sizes, ReadAsPeopleWriteThem) {
  const std::pair<const char *, uint64_t> cases[] = {{"512MiB", 512 << 20},
                                                     {"0.5 GB", 500000000},
                                                     {"96M", 96 << 20},
                                                     {"1gib", 1 << 30},
                                                     {" 4096 ", 4096}};
  for (const auto &[text, expected] : cases) {
    uint64_t bytes = 0;
    EXPECT_EQ(pipeline_parse_size(text, &bytes, nullptr), PIPELINE_OK) << text;
    EXPECT_EQ(bytes, expected) << text;
  }
}

TEST(Sizes, RefuseWhatIsUnclear) {
  for (const char *text : {"", "MiB", "-1MiB", "0", "1,5GB", "12 parsecs", "nan", "1e30"}) {
    uint64_t bytes = 0;
    EXPECT_EQ(pipeline_parse_size(text, &bytes, nullptr), PIPELINE_BAD_CONFIG) << text;
  }
}

TEST(Errors, GainPrefixesAndNeverOverflow) {
  pipeline_error_t error;
  error_format(&error, PIPELINE_BAD_INPUT, "%s", std::string(5000, 'x').c_str());
  error_prepend(&error, PIPELINE_BAD_MODEL, "model '%s'", "a");
  error_append(&error, "more");
  EXPECT_EQ(error.status, PIPELINE_BAD_MODEL);
  EXPECT_EQ(std::string(error.message).substr(0, 13), "model 'a': xx");
  EXPECT_EQ(strlen(error.message), sizeof error.message - 1);
}

TEST(Errors, AreOneLineOfWholeCharacters) {
  pipeline_error_t error;
  error_format(&error, PIPELINE_BAD_INPUT, "%s", "é\n\x7f\xc2\x9b\xc0\xaf\xed\xa0\x80😀\xe2\x82");
  error_prepend(&error, PIPELINE_BAD_INPUT, "%s", "\t");
  EXPECT_STREQ(error.message, R"(\x09: é\x0a\x7f\xc2\x9b\xc0\xaf\xed\xa0\x80😀\xe2\x82)");
  std::string faces;
  for (int i = 0; i < 300; i++) faces += "😀";
  error_format(&error, PIPELINE_BAD_INPUT, "%s", faces.c_str());
  EXPECT_EQ(error.message, faces.substr(0, 1016));
}

TEST(Arena, KeepsAllocationsAlignedAndApart) {
  arena_t arena = {};
  std::vector<std::pair<char *, size_t>> taken;
  for (size_t bytes : {1, 0, 15, 4000, 9000, 100000, 33, 8191}) {
    char *memory = static_cast<char *>(arena_take(&arena, bytes));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 16, 0U);
    memset(memory, static_cast<char>(bytes), bytes);
    taken.emplace_back(memory, bytes);
  }
  for (const auto &[memory, bytes] : taken) {
    EXPECT_EQ(std::string(memory, bytes), std::string(bytes, static_cast<char>(bytes)));
  }
  EXPECT_EQ(arena_zeroed(&arena, SIZE_MAX / 2, 4), nullptr);
  arena_clear(&arena);
}

TEST(Files, SayWhyTheyCannotBeRead) {
  Folder folder;
  const std::string path = folder.Write("ten", "0123456789");
  const std::pair<std::string, const char *> cases[] = {{path, "the limit is 9 bytes"},
                                                        {path + "x", "No such file"},
                                                        {"/", "folder"},
                                                        {"/dev/null", "not a regular"}};
  for (const auto &[name, reason] : cases) {
    file_content_t file;
    pipeline_error_t error;
    EXPECT_EQ(file_read(name.c_str(), 9, PIPELINE_BAD_MODEL, &file, &error), PIPELINE_BAD_MODEL);
    EXPECT_CONTAINS(error.message, reason);
  }
}

}  // namespace
