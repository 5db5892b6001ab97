

#include "tests/pipeline/toy.h"

namespace {

using Config = ToyTest;

TEST_F(Config, FaultsSayWhereWhatAndTheWayOut) {
  const char *const cases[][3] = {
      {"from: patch_in", "from: pacth_in",
       "test.yaml:12:33: step 'means' reads 'pacth_in', which no step produces; did you mean "
       "'patch_in'?"},
      {"unclip: 0", "unclp: 0",
       "test.yaml:9:36: step 'boxes' has no setting 'unclp'; did you mean 'unclip'?"},
      {"unclip: 0", "unclip: 11", "9:44: 'unclip' must be a number from 0 to 10, not '11'"},
      {"unclip: 0", "unclip: 0, unclip: 1",
       "9:47: the key 'unclip' is given twice, first on line 9; remove or rename one"},
      {"unclip: 0", "unclip: 0,5",
       "9:46: step 'boxes' has no setting '5'; write a fraction with a point"},
      {"unclip: 0", "unclip=0", "no setting 'unclip=0'; write a colon and a space"},
      {"from: map", "form: map", "9:25: step 'boxes' has no setting 'form'; did you mean 'from'?"},
      {"unclip: 0}", "unclip: 0",
       "10:8: this is not valid YAML: did not find expected ',' or '}' in what starts on line 9; "
       "check the commas and the closing bracket"},
      {"  map:", " map:",
       "8:2: this is not valid YAML: did not find expected key in what starts on line 1; check the "
       "indentation"},
      {"brightest.onnx", R"("C:\Users\a.onnx")", "write a path with / and not"},
      {"green", "gr\xfcn",
       "13:54: this is not text: invalid leading UTF-8 octet; save it as UTF-8"},
      {"steps:", "norm: &n {mean: 0}\nsteps:", "to keep anchors in it, call it 'x-norm'"},
      {"height: 8,", "height: 8, type: uint8,",
       "12:33: model 'painter' takes float32 as 'x', but 'patch_in' is uint8"},
      {"height: 8,", "height: 8.5,", "must be a whole number"},
      {"height: 8,", "height: 8, min_side: 9,", "'min_side' applies only without 'height'"},
      {"height: 8,", "height: 8, mean: [1, 1],", "'mean' takes one number or three"},
      {"op: crop", "op: chop", "unknown op 'chop'; did you mean 'crop'?"},
      {"model: finder", "model: seeker", "not under 'models'; the choices are finder, painter"},
      {"from: page}", "from: patch}",
       "cycle: 'page_in' reads 'patch' reads 'boxes' reads 'map' reads 'page_in'"},
      {"from: patch_in", "from: patch",
       "step 'means' takes a tensor as 'x', but 'patch' is an image"},
      {"region: boxes.quad", "region: boxes",
       "several outputs to choose from; the choices are quad, score"},
      {"image: page, ", "", "the 'from' of step 'patch' needs 'image'"},
      {"red, green, blue", "red, green", "there are 2 labels, but the scores are float32 1x3x1x1"},
      {"from: map", "from: page_in",
       "db_boxes takes one map of probabilities, not float32 1x3x256x256"},
      {"{fields:", "{where: {color.label: gren}, fields:",
       "'color.label' is never 'gren'; did you mean 'green'?"},
      {"{fields:", "{where: {patch: 1}, fields:", "only numbers and text can be tested"},
      {"from: patch,", "from: patch, else: page_in,", "an 'else' but no 'when'"},
      {"mean.onnx}", "mean.onnx, precision: fp8}", "'precision' cannot be 'fp8'"},
      {"mean.onnx}", "mean.onnx, quota: lots}", "must be a size such as 512MiB"},
      {"version: 1", "version: 2", "reads configs of version 1, not '2'"},
      {"page: image", "page: picture", "must be 'image' or"},
      {"  found:", "  error:", "the name 'error' is reserved"},
      {"  map:", "\tmap:", "8:1: this is not valid YAML: it is indented with a tab"},
      {"version", "```yaml\nversion", "1:1: this is not valid YAML: it has Markdown's backquotes"},
      {"  map:", "  page:", "'page' names both an input and a step"},
      {"unclip: 0", "unclip:\u00a00", "line 9 has a no-break space"},
      {"steps:", "---\nsteps:", "a second document"},
      {"unclip: 0", "unclip: *none", "no value before this has the anchor 'none'"},
  };
  for (const auto &fault : cases) {
    EXPECT_FALSE(Load(Replaced(kToyConfig, fault[0], fault[1]))) << fault[1];
    EXPECT_EQ(error.status, PIPELINE_BAD_CONFIG) << error.message;
    EXPECT_CONTAINS(error.message, fault[2]);
  }
}

TEST_F(Config, AMissingModelSaysWhereItWasSought) {
  EXPECT_FALSE(Load(Replaced(kToyConfig, "mean.onnx", "absent.onnx")));
  EXPECT_EQ(error.status, PIPELINE_BAD_MODEL);
  EXPECT_CONTAINS(error.message,
                  "5:19: there is no 'absent.onnx' beside the config or in the model folder");
}

TEST_F(Config, AShapeThatAModelCannotTakeIsFoundAtLoad) {
  folder.Write("mean.onnx", OnnxWriter()
                                .Input("x", {-1, 3, 32, -1})
                                .Node("GlobalAveragePool", {"x"}, "y")
                                .Output("y")
                                .Bytes());
  EXPECT_FALSE(Load(kToyConfig));
  EXPECT_CONTAINS(
      error.message,
      "test.yaml:12:33: step 'means' cannot run model 'painter' on 'patch_in': its input 'x' is "
      "?x3x32x?, but it is given 1x3x8x32");
}

TEST_F(Config, YamlWorksAsPeopleSaveIt) {
  std::string utf16 = "\xff\xfe";
  for (char letter : kToyConfig) utf16 += {letter, '\0'};
  std::string crlf;
  for (char letter : kToyConfig) crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
  folder.Write("mä an.onnx", OneNodeModel("GlobalAveragePool").Bytes());
  folder.Write("模型 средний.onnx", OneNodeModel("GlobalAveragePool").Bytes());
  const std::string forms[] = {
      Replaced(kToyConfig, "mean.onnx", "./模型 средний.onnx, quota: 512Mi"),
      "x-size: &size {height: 8, width_step: 8}\n" +
          Replaced(kToyConfig, "height: 8, width_step: 8", "<<: *size"),
      crlf,
      "\xef\xbb\xbf" + kToyConfig,
      utf16,
      "---\n" + kToyConfig + "---\n",
      Replaced(kToyConfig, "height: 8", "height: \"8\""),
      Replaced(kToyConfig, "mean.onnx",
               "mä an.onnx, quota: 0.5 GB, pinned: Yes, graphs: off, precision: FP32"),
      Replaced(Replaced(kToyConfig, "page_in: {", "page_in: &base {"),
               "{op: to_tensor, from: patch", "{<<: *base, from: patch"),
      Replaced(Replaced(kToyConfig, "  page_in: {op: to_tensor, from: page}\n", ""),
               "outputs:", "  page_in: {op: to_tensor, from: page}\noutputs:"),
  };
  for (const std::string &form : forms) {
    EXPECT_EQ(Colors(Run(Load(form), {ThreePatches().Input()})), "rgb") << form;
  }
}

TEST_F(Config, HostileYamlIsRefused) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 20; level++) {
    bomb += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [";
    for (int i = 0; i < 8; i++) bomb += "*a" + std::to_string(level - 1) + ", ";
    bomb += "]\n";
  }
  const std::pair<std::string, const char *> cases[] = {
      {std::string(80000, '['), "may nest 32 deep"},
      {bomb, "with its aliases"},
      {"a: &a [*a]", "no value before this"},
      {std::string(2 * MIB, '#'), "the limit is 1 MiB"},
      {"# nothing\n", "the file is empty"},
      {"a: caf\xe9\n", "save it as UTF-8"}};
  for (const auto &[yaml, message] : cases) {
    EXPECT_FALSE(Load(yaml));
    EXPECT_CONTAINS(error.message, message);
  }
}

TEST_F(Config, LabelFilesWorkAsPeopleSaveThem) {
  const std::string yaml = Replaced(kToyConfig, "[red, green, blue]", "{file: labels.txt}");
  for (const char *labels :
       {"red\ngreen\nblue", "red\ngreen\nblue\n  \n", "red\r\ngreen\r\nblue\r\n\r\n",
        "\xef\xbb\xbfred \n\tgreen\nblue\n", "red\rgreen\rblue\r"}) {
    folder.Write("labels.txt", labels);
    const Result result = Run(Load(yaml), {ThreePatches().Input()});
    EXPECT_EQ(TextAt(result, "found/0/color") + TextAt(result, "found/1/color") +
                  TextAt(result, "found/2/color"),
              "redgreenblue");
  }
  folder.Write("labels.txt", "<html>\n\"\\\t\x01\n<head>\n");
  EXPECT_CONTAINS(Json(Run(Load(yaml), {ThreePatches().Input()})), R"("\"\\\t\u0001")");
  const std::pair<std::string, const char *> unclear[] = {
      {"red\n\ngreen\nblue", "line 2 is empty"},
      {"r\ng\xe9\nb", "line 2 is not UTF-8"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"},
      {"<!DOCTYPE html>\n<html>\n</html>\n", "web page"},
      {std::string("r\0\n\0g\0\n\0b\0", 10), "not UTF-8"}};
  for (const auto &[labels, message] : unclear) {
    folder.Write("labels.txt", labels);
    EXPECT_FALSE(Load(yaml));
    EXPECT_CONTAINS(error.message, message);
  }
}

}  // namespace
