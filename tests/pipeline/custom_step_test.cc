#include <functional>

#include "tests/pipeline/toy.h"

namespace {

pipeline_port_t Port(const char *name, pipeline_port_kind_t kind,
                     pipeline_dtype_t dtype = PIPELINE_FLOAT32) {
  return {sizeof(pipeline_port_t), name, kind, dtype};
}

// A registration lasts for the process, so each step gets a name of its own.
class CustomStep : public ToyTest {
 protected:
  pipeline_status_t Register(const std::vector<pipeline_port_t> &inputs,
                             const std::vector<pipeline_port_t> &outputs,
                             const std::vector<pipeline_setting_t> &settings = {}) {
    static int count = 0;
    op = name ? name : "test.step" + std::to_string(count++);
    pipeline_step_t step = {sizeof step,     op.c_str(),      inputs.data(),
                            inputs.size(),   outputs.data(),  outputs.size(),
                            settings.data(), settings.size(), makes_set};
    step.context = this;
    (only_cuda ? step.run_cuda : step.run) = [](pipeline_call_t *call, void *context,
                                                pipeline_error_t *failure) {
      const auto *test = static_cast<CustomStep *>(context);
      test->body(call);
      snprintf(failure->message, sizeof failure->message, "100%%s wrong");
      return test->status;
    };
    step.create = Hook<&CustomStep::create>;
    step.declare_shapes = Hook<&CustomStep::declare>;
    step.destroy = [](void *state, void *context) {
      delete static_cast<double *>(state);
      static_cast<CustomStep *>(context)->states--;
    };
    step.max_batch = max_batch;
    return pipeline_register_step(&step, &error);
  }

  template <auto member>
  static pipeline_status_t Hook(pipeline_call_t *call, void *context, pipeline_error_t *) {
    const auto &hook = static_cast<CustomStep *>(context)->*member;
    if (hook) hook(call);
    return PIPELINE_OK;
  }

  void SetState(pipeline_call_t *call, double value) {
    states++;
    pipeline_call_set_state(call, new double(value));
  }

  Result RunToy(const std::string &steps, const std::string &outputs, const Choices &choices = {}) {
    return Run(Load(Extended(Replaced(steps, "OP", op), outputs)), {ThreePatches().Input()},
               choices);
  }

  std::string op;
  const char *name = nullptr;
  bool makes_set = false;
  bool only_cuda = false;
  pipeline_status_t status = PIPELINE_OK;
  size_t max_batch = 0;
  int states = 0;
  std::function<void(pipeline_call_t *)> body;
  std::function<void(pipeline_call_t *)> create;
  std::function<void(pipeline_call_t *)> declare;
};

TEST_F(CustomStep, KeepsItsNameThoughALaterReleaseHasAStepOfThatName) {
  const std::vector<pipeline_port_t> ports = {Port("word", PIPELINE_PORT_TEXT)};
  name = "crop";
  EXPECT_EQ(Register(ports, ports), PIPELINE_BAD_INPUT);
  name = "picodet_boxes";
  ASSERT_OK(Register(ports, ports));
  EXPECT_EQ(Register(ports, ports), PIPELINE_BAD_INPUT);
  body = [](pipeline_call_t *call) { pipeline_call_set_text(call, "word", "mine"); };
  EXPECT_EQ(TextAt(RunToy("  own: {op: OP, from: color.label}", "{words: own}"), "words/0"),
            "mine");
}

TEST_F(CustomStep, ReadsValuesAndSettings) {
  ASSERT_OK(
      Register({Port("word", PIPELINE_PORT_TEXT), Port("box", PIPELINE_PORT_QUAD)},
               {Port("text", PIPELINE_PORT_TEXT), Port("width", PIPELINE_PORT_NUMBER)},
               {{sizeof(pipeline_setting_t), "prefix", PIPELINE_SETTING_TEXT, 0, 0, 0, 0, "a "},
                {sizeof(pipeline_setting_t), "times", PIPELINE_SETTING_INTEGER, 1, 0, 1, 9},
                {sizeof(pipeline_setting_t), "negate", PIPELINE_SETTING_FLAG}}));
  body = [](pipeline_call_t *call) {
    size_t count = 0;
    const double *corners = pipeline_call_points(call, "box", &count);
    EXPECT_EQ(count, 4U);
    const double factor =
        pipeline_call_number(call, "times") * (pipeline_call_number(call, "negate") ? -1 : 1);
    pipeline_call_set_number(call, "width", std::round(corners[2] - corners[0]) * factor);
    pipeline_call_set_text(
        call, "text",
        (std::string(pipeline_call_text(call, "prefix")) + pipeline_call_text(call, "word"))
            .c_str());
  };
  const std::string step = "  own: {op: OP, from: {word: color.label, box: boxes.quad}, times: 2}";
  const std::string outputs = "{text: own.text, width: own.width}";
  EXPECT_EQ(Json(RunToy(step, outputs)),
            R"({"text": ["a red", "a green", "a blue"], "width": [42.0, 62.0, 102.0]})");
  EXPECT_EQ(Json(RunToy(step, outputs, {{{"own.negate", "yes"}}, {"width"}})),
            R"({"width": [-42.0, -62.0, -102.0]})");
  EXPECT_CONTAINS(Json(RunToy(step, outputs, {{{"own.times", "10"}}})),
                  "a whole number from 1 to 9");
  EXPECT_CONTAINS(Json(RunToy(Replaced(step, ", times: 2", ""), outputs)),
                  "step 'own' needs 'times'");
}

TEST_F(CustomStep, MakesATensorForAModelFromPixelsAndTensors) {
  ASSERT_OK(Register({Port("image", PIPELINE_PORT_IMAGE), Port("means", PIPELINE_PORT_TENSOR)},
                     {Port("tensor", PIPELINE_PORT_TENSOR)}));
  body = [](pipeline_call_t *call) {
    const pipeline_tensor_t *image = pipeline_call_tensor(call, "image");
    const auto *means = static_cast<const float *>(pipeline_call_tensor(call, "means")->data);
    const auto *middle = static_cast<const uint8_t *>(image->data) + (5 * image->shape[1] + 5) * 3;
    const int64_t shape[] = {1, 3, 1, 1};
    auto *out = static_cast<float *>(pipeline_call_new_tensor(call, "tensor", 4, shape));
    for (int c = 0; c < 3; c++) out[(c + 1) % 3] = means[c] * middle[c];
  };
  EXPECT_EQ(Colors(RunToy(R"(
  own: {op: OP, from: {image: patch, means: means}}
  again: {model: painter, from: own}
  turned: {op: classify, from: again, labels: [r, g, b]})",
                          "{found: {fields: {color: turned.label}}}")),
            "gbr");
}

TEST_F(CustomStep, MakesASetInTheImagesCoordinates) {
  makes_set = true;
  ASSERT_OK(Register({Port("map", PIPELINE_PORT_TENSOR)},
                     {Port("quad", PIPELINE_PORT_QUAD), Port("points", PIPELINE_PORT_POINTS)}));
  body = [](pipeline_call_t *call) {
    for (const double left : {0.0, 0.5}) {
      double corners[] = {left, 0, left + 0.5, 0, left + 0.5, 1, left, 1};
      pipeline_call_locate(call, "map", corners, 4);
      pipeline_call_add_item(call);
      pipeline_call_set_points(call, "quad", corners, 4);
      pipeline_call_set_points(call, "points", corners + 2, left == 0 ? 2 : 0);
    }
  };
  const std::string steps = R"(
  halves: {op: OP, from: map}
  left: {op: filter, from: halves, best: 1, by: size}
  upright: {op: align, from: {image: page, landmarks: left.points}, height: 6, width: 5, template: [[5, 0], [5, 6]]})";
  const Result result = RunToy(steps, "{quads: halves.quad, upright: upright}");
  ExpectNear(NumbersAt(result, "quads/1"), {50, 0, 100, 0, 100, 60, 50, 60});
  ExpectNear(NumbersAt(result, "upright/0/2"), {45.5, 55.5});
  EXPECT_CONTAINS(Json(RunToy(Replaced(steps, "left.points", "halves.points"), "{out: upright}")),
                  "there are 0 landmarks, but the template has 2");
}

TEST_F(CustomStep, AFailureOrAMistakeFailsTheRequest) {
  ASSERT_OK(Register({Port("x", PIPELINE_PORT_NUMBER)}, {Port("quad", PIPELINE_PORT_QUAD)}));
  const double corners[8] = {NAN};
  const std::pair<std::function<void(pipeline_call_t *)>, const char *> cases[] = {
      {[](pipeline_call_t *call) { EXPECT_TRUE(std::isnan(pipeline_call_number(call, "y"))); },
       "step 'own': it has no input or setting 'y' that is a number"},
      {[](pipeline_call_t *call) { EXPECT_FALSE(pipeline_call_text(call, "x")); },
       "'x' that is text"},
      {[](pipeline_call_t *call) { EXPECT_FALSE(pipeline_call_add_item(call)); }, "'makes_set'"},
      {[&](pipeline_call_t *call) { pipeline_call_set_points(call, "quad", corners, 4); },
       "four finite points"},
      {[](pipeline_call_t *call) { EXPECT_FALSE(pipeline_call_memory(call, SIZE_MAX)); },
       "out of host memory"}};
  const std::string step = "  own: {op: OP, from: boxes.score}";
  for (const auto &[mistake, message] : cases) {
    body = mistake;
    EXPECT_CONTAINS(Json(RunToy(step, "{out: own}")), message);
  }
  body = [](pipeline_call_t *) {};
  EXPECT_EQ(Json(RunToy(step, "{out: own}")), R"({"out": [null, null, null]})");
  status = PIPELINE_BAD_INPUT;
  EXPECT_EQ(Json(RunToy(step, "{out: own}")), "step 'own': 100%s wrong");
  EXPECT_EQ(error.status, PIPELINE_BAD_INPUT);
}

TEST_F(CustomStep, StateShapesAndBatchesWorkThoughEachHostAllocationMayFail) {
  max_batch = 2;
  ASSERT_OK(Register({Port("means", PIPELINE_PORT_TENSOR)}, {Port("turned", PIPELINE_PORT_TENSOR)},
                     {{sizeof(pipeline_setting_t), "by", PIPELINE_SETTING_INTEGER}}));
  create = [&](pipeline_call_t *call) { SetState(call, pipeline_call_number(call, "by")); };
  declare = [](pipeline_call_t *call) {
    size_t rank = 0;
    const int64_t *shape = pipeline_call_example_shape(call, "means", &rank);
    pipeline_call_declare_shape(call, "turned", rank, shape);
  };
  std::string sizes;
  body = [&](pipeline_call_t *first) {
    const int by = static_cast<int>(*static_cast<double *>(pipeline_call_state(first)));
    size_t count = 0;
    pipeline_call_t *const *calls = pipeline_call_batch(first, &count);
    sizes += std::to_string(count);
    while (count--) {
      const pipeline_tensor_t *in = pipeline_call_tensor(calls[count], "means");
      auto *out = static_cast<float *>(
          in ? pipeline_call_new_tensor(calls[count], "turned", in->rank, in->shape) : nullptr);
      for (int c = 0; out && c < 3; c++) {
        out[(c + by) % 3] = static_cast<const float *>(in->data)[c];
      }
    }
  };
  const std::string steps = R"(
  own: {op: OP, from: means, by: 2}
  turned: {op: classify, from: own, labels: [r, g, b]})";
  const std::string outputs = "{found: {fields: {color: turned.label}}}";
  for (long successes = 0;; successes++) {
    sizes.clear();
    memory_fail_after(successes);
    const std::string colors = Colors(RunToy(steps, outputs));
    const bool none_failed = memory_fail_after(-1) >= 0;
    ASSERT_TRUE(colors == "brg" || (!none_failed && error.status == PIPELINE_OUT_OF_MEMORY))
        << successes << ": " << colors;
    ASSERT_EQ(states, 0) << successes;
    if (none_failed) break;
  }
  EXPECT_EQ(sizes, "21");
  EXPECT_FALSE(Load(Extended(Replaced(Replaced(steps, "OP", op), "r, g, b", "r, g"), outputs)));
}

TEST_F(CustomStep, AHookThatDoesAnothersWorkFails) {
  makes_set = true;
  max_batch = 8;
  ASSERT_OK(Register({Port("x", PIPELINE_PORT_NUMBER)}, {Port("y", PIPELINE_PORT_TENSOR)}));
  const auto outcome = [&](auto &hook, const std::function<void(pipeline_call_t *)> &deed) {
    create = [&](pipeline_call_t *call) { SetState(call, 0); };
    declare = body = [](pipeline_call_t *) {};
    hook = deed;
    std::string said = Json(RunToy("  own: {op: OP, from: boxes.score}", "{out: own.y}"));
    EXPECT_EQ(states, 0);
    return said;
  };
  EXPECT_CONTAINS(
      outcome(create, [&](auto *call) { SetState(call, pipeline_call_number(call, "x")); }),
      ":14:8: step 'own': its 'create' reads an input, which only 'run' can do");
  EXPECT_CONTAINS(outcome(create, [](auto *call) { pipeline_call_memory(call, 8); }),
                  "takes working memory");
  EXPECT_CONTAINS(outcome(declare, [](auto *call) { pipeline_call_new_tensor(call, "y", 0, {}); }),
                  "its 'declare_shapes' sets an output");
  EXPECT_CONTAINS(outcome(declare, [](auto *call) { pipeline_call_add_item(call); }),
                  "adds an item");
  EXPECT_CONTAINS(outcome(body, [](auto *call) { pipeline_call_set_state(call, nullptr); }),
                  "its 'run' sets the state");
  EXPECT_CONTAINS(outcome(body, [](auto *call) { pipeline_call_declare_shape(call, "y", 0, {}); }),
                  "declares a shape");
  EXPECT_CONTAINS(outcome(body,
                          [](auto *call) {
                            pipeline_call_add_item(pipeline_call_batch(call, nullptr)[1]);
                            pipeline_call_add_item(call);
                          }),
                  "in the order of its batch's calls");
}

TEST_F(CustomStep, MemoryOnTheDeviceComesFromThePool) {
  const bool on_gpu = only_cuda = strcmp(TestDevice(), "cpu") != 0;
  ASSERT_OK(Register({Port("image", PIPELINE_PORT_IMAGE)}, {Port("got", PIPELINE_PORT_NUMBER)}));
  body = [&](pipeline_call_t *call) {
    EXPECT_EQ(pipeline_call_stream(call) != nullptr, on_gpu);
    pipeline_call_set_number(call, "got", pipeline_call_memory(call, 9 * MIB) != nullptr);
  };
  const Pipeline pipeline = Load(Extended(
      "  tiles: {op: tile, from: page, height: 8, width: 4}\n  own: {op: " + op + ", from: tiles}",
      "{out: own}"));
  EXPECT_EQ(Json(Run(pipeline, {Picture(8, 8).Input()})), R"({"out": [1.0, 1.0]})");
  EXPECT_NEAR(NumberAt(Accounts(pipeline), "pipeline/peak_bytes"), 9 * MIB, KIB);
  SetBudget(8 * MIB);
  EXPECT_FALSE(Run(pipeline, {Picture(8, 8).Input()}));
  EXPECT_EQ(error.status, PIPELINE_OVER_BUDGET);
}

TEST_F(CustomStep, WhatCannotWorkIsRefusedEarly) {
  const pipeline_port_t number = Port("x", PIPELINE_PORT_NUMBER);
  const pipeline_setting_t setting = {sizeof setting, "x"};
  const auto refusal = [](pipeline_status_t got) {
    return got == PIPELINE_BAD_INPUT ? error.message : "";
  };
  EXPECT_CONTAINS(refusal(Register({}, {number})), "from 1 to 8 inputs");
  EXPECT_CONTAINS(refusal(Register({number, number}, {number})), "two ports are called 'x'");
  EXPECT_CONTAINS(refusal(Register({number}, {Port("y", PIPELINE_PORT_IMAGE)})),
                  "cannot be of that kind");
  EXPECT_CONTAINS(refusal(Register({number}, {number}, {setting})), "a name that is taken");
  EXPECT_CONTAINS(refusal(Register({number}, {number}, {{sizeof setting, "y", {}, 0, 0, 1, 2}})),
                  "lacks its default");
  pipeline_step_t crop = {sizeof crop, "crop", &number, 1, &number, 1};
  crop.run = [](pipeline_call_t *, void *, pipeline_error_t *) { return PIPELINE_OK; };
  EXPECT_STREQ(refusal(pipeline_register_step(&crop, &error)),
               "cannot register the step 'crop': that name is taken");

  ASSERT_OK(Register({Port("ids", PIPELINE_PORT_TENSOR, PIPELINE_INT64)}, {number}));
  EXPECT_CONTAINS(Json(RunToy("  own: {op: OP, from: map}", "{}")),
                  "takes int64 as 'ids', but 'map' is float32");
  only_cuda = true;
  ASSERT_OK(Register({number}, {number}));
  const pipeline_options_t options = {sizeof options, "cpu"};
  pipeline_t *pipeline = nullptr;
  const std::string path =
      folder.Write("cpu.yaml", Extended("  own: {op: " + op + ", from: boxes.score}", "{}"));
  EXPECT_EQ(pipeline_load(path.c_str(), &options, &pipeline, &error), PIPELINE_UNSUPPORTED);
}

}  // namespace
