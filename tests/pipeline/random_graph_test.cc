// Random pipelines against an interpreter that takes one step, and one item, at a time. All their
// numbers are small and whole, so the answers must be equal.
#include <functional>
#include <future>
#include <optional>

#include "tests/pipeline/toy.h"

namespace {

enum Kind { kImage, kTensor, kNumber, kLabel };
constexpr int kRoot = 0;
constexpr int kBoxes = 1;

// An image is left, top, width and height; a tensor has three numbers; a label is its position.
using Numbers = std::vector<int64_t>;
using Cell = std::optional<Numbers>;

struct Scope {
  int parent;
  std::string subset;  // Its name, if it is one.
};

// A value, under a name by which it is seen from some scope.
struct Name {
  std::string text;
  Kind kind;
  int scope;
  int value;
};

struct Request {
  Picture page;
  std::vector<float> boxes;
};

// One request's items and values.
struct State {
  const Picture &page;
  std::map<int, std::vector<size_t>> parents;
  std::map<int, std::vector<Cell>> values;
};

class RandomGraph {
 public:
  explicit RandomGraph(std::mt19937 &random) : random_(random) {
    Define("page", kImage, kRoot);
    Define("boxes.index", kNumber, kBoxes);
    Define("patch", kImage, kBoxes);
    AddTotal(kRoot);
    AddTotal(kBoxes);
    using Adder = void (RandomGraph::*)(int);
    const Adder adders[] = {
        &RandomGraph::AddTiles, &RandomGraph::AddTotal,  &RandomGraph::AddScale,
        &RandomGraph::AddSum,   &RandomGraph::AddSum,    &RandomGraph::AddNumber,
        &RandomGraph::AddLabel, &RandomGraph::AddFilter, &RandomGraph::AddReduce};
    for (int count = Between(random_, 3, 14); count > 0; count--) {
      (this->*adders[Below(std::size(adders))])(Below(scopes_.size()));
    }
    std::shuffle(steps_.begin(), steps_.end(), random_);
    for (auto name = names_.rbegin(); name != names_.rend(); ++name) {
      if (name->kind != kImage && (outputs_.empty() || !Below(3))) outputs_.push_back(*name);
    }
  }

  std::string Config() const {
    std::string yaml =
        "version: 1\ninputs: {page: image, boxes: boxes}\n"
        "models: {total: total.onnx, sum: sum.onnx}\nsteps:\n";
    for (const std::string &step : steps_) yaml += "  " + step + "\n";
    yaml += "outputs:\n";
    for (const Name &name : outputs_) {
      yaml += "  o" + std::to_string(name.value) + ": " + name.text + "\n";
    }
    return yaml;
  }

  // Each output on a line, with its items' numbers in order.
  std::string Interpret(const Request &request) const {
    State state = {request.page};
    state.parents[kRoot] = {0};
    state.values[0] = {Numbers{0, 0, request.page.width, request.page.height}};
    for (size_t i = 0; i < request.boxes.size(); i += 4) {
      const Numbers box(&request.boxes[i], &request.boxes[i] + 4);
      state.parents[kBoxes].push_back(0);
      state.values[1].emplace_back(Numbers{static_cast<int64_t>(i / 4)});
      state.values[2].emplace_back(Numbers{box[0], box[1], box[2] - box[0], box[3] - box[1]});
    }
    for (const auto &action : actions_) action(state);
    std::string text;
    for (const Name &name : outputs_) {
      for (const Cell &cell : state.values[name.value]) {
        for (int64_t number : cell.value_or(Numbers{})) text += " " + std::to_string(number);
        if (!cell) text += " null";
      }
      text += "\n";
    }
    return text;
  }

 private:
  struct Test {
    Name name;
    int64_t bound;
  };

  int Below(size_t end) {
    return Between(random_, 0, static_cast<int>(end) - 1);
  }

  bool Within(int inner, int outer) const {
    while (inner != outer && inner != kRoot) inner = scopes_[inner].parent;
    return inner == outer;
  }

  int Owner(int set) const {
    while (!scopes_[set].subset.empty()) set = scopes_[set].parent;
    return scopes_[set].parent;
  }

  size_t Ancestor(State &state, int scope, size_t item, int outer) const {
    for (; scope != outer; scope = scopes_[scope].parent) item = state.parents[scope][item];
    return item;
  }

  Cell Read(State &state, const Name &name, int scope, size_t item) const {
    return state.values[name.value][Ancestor(state, scope, item, names_[name.value].scope)];
  }

  int Define(const std::string &text, Kind kind, int scope) {
    names_.push_back({text, kind, scope, static_cast<int>(names_.size())});
    return names_.back().value;
  }

  std::string NextName() const {
    return "s" + std::to_string(steps_.size());
  }

  // A value that the items of `scope` see; more often a recent one, and through their subset.
  std::optional<Name> Pick(Kind kind, int scope) {
    std::vector<Name> seen;
    for (const Name &name : names_) {
      if (name.kind == kind && Within(scope, name.scope)) seen.push_back(name);
    }
    if (seen.empty()) return std::nullopt;
    Name name = seen[std::max(Below(seen.size()), Below(seen.size()))];
    if (scopes_[scope].subset.empty() || !Below(4)) return name;
    return Name{scopes_[scope].subset + "." + name.text, kind, scope, name.value};
  }

  std::optional<Test> PickTest(int scope) {
    const std::optional<Name> name = Pick(Below(2) ? kNumber : kLabel, scope);
    if (!name) return std::nullopt;
    return Test{*name, Below(name->kind == kLabel ? 3 : 12)};
  }

  static std::string Yaml(const Test &test) {
    const std::string bound = std::to_string(test.bound);
    return "{" + test.name.text + ": " +
           (test.name.kind == kLabel ? "'" + bound + "'" : "{at_least: " + bound + "}") + "}";
  }

  bool Holds(State &state, const std::optional<Test> &test, int scope, size_t item) const {
    if (!test) return true;
    const Cell cell = Read(state, test->name, scope, item);
    return cell &&
           (test->name.kind == kLabel ? cell->at(0) == test->bound : cell->at(0) >= test->bound);
  }

  // A step that gives one value for each item, perhaps with `when` and `else`.
  Name AddMap(std::string yaml, const std::vector<Name> &inputs, Kind kind, int within,
              const std::function<Numbers(State &, const std::vector<Numbers> &)> &compute) {
    const std::optional<Test> when = Below(3) ? std::nullopt : PickTest(within);
    const std::optional<Name> other =
        when && kind != kLabel && Below(2) ? Pick(kind, within) : std::nullopt;
    std::vector<Name> read = inputs;
    if (when) read.push_back(when->name);
    if (other) read.push_back(*other);
    int scope = kRoot;
    for (const Name &name : read) scope = Within(name.scope, scope) ? name.scope : scope;
    if (when) yaml += ", when: " + Yaml(*when);
    if (other) yaml += ", else: " + other->text;
    const int value = Define(NextName() + (kind == kLabel ? ".label" : ""), kind, scope);
    steps_.push_back(NextName() + ": {" + yaml + "}");
    actions_.emplace_back([=](State &state) {
      for (size_t item = 0; item < state.parents[scope].size(); item++) {
        std::vector<Numbers> given;
        for (const Name &input : inputs) {
          if (const Cell cell = Read(state, input, scope, item)) given.push_back(*cell);
        }
        Cell cell = given.size() == inputs.size() ? Cell(compute(state, given)) : std::nullopt;
        if (!Holds(state, when, scope, item)) {
          cell = other ? Read(state, *other, scope, item) : std::nullopt;
        }
        state.values[value].push_back(cell);
      }
    });
    return names_.back();
  }

  // The sum of each channel. Patches differ in size, so they form several groups.
  void AddTotal(int within) {
    Name image = Pick(kImage, within).value_or(names_[0]);
    const std::string sampled = NextName();
    steps_.push_back(sampled + ": {op: to_tensor, from: " + image.text +
                     ", range: 255, max_side: 32}");
    AddMap("model: total, batch: " + std::to_string(1 + Below(20)) + ", from: " + sampled, {image},
           kTensor, within, [](State &state, const std::vector<Numbers> &in) {
             Numbers totals(3);
             for (int64_t i = 0; i < in[0][2] * in[0][3] * 3; i++) {
               const int64_t y = in[0][1] + i / 3 / in[0][2];
               const int64_t x = in[0][0] + i / 3 % in[0][2];
               totals[i % 3] += state.page.rgb[(y * state.page.width + x) * 3 + i % 3];
             }
             return totals;
           });
  }

  Name Tensor(int within) {
    return Pick(kTensor, within).value_or(names_[3]);
  }

  void AddScale(int within) {
    const Name tensor = Tensor(within);
    const int offset = Below(30);
    AddMap("op: scale, factor: -1, offset: " + std::to_string(offset) + ", from: " + tensor.text,
           {tensor}, kTensor, within, [=](State &, const std::vector<Numbers> &in) {
             return Numbers{offset - in[0][0], offset - in[0][1], offset - in[0][2]};
           });
  }

  void AddSum(int within) {
    const std::vector<Name> terms = {Tensor(within), Tensor(within)};
    AddMap("model: sum, lanes: 4, from: {a: " + terms[0].text + ", b: " + terms[1].text + "}",
           terms, kTensor, within, [](State &, const std::vector<Numbers> &in) {
             return Numbers{in[0][0] + in[1][0], in[0][1] + in[1][1], in[0][2] + in[1][2]};
           });
  }

  void AddNumber(int within) {
    const Name tensor = Tensor(within);
    const int index = Below(3);
    AddMap("op: to_number, index: " + std::to_string(index) + ", from: " + tensor.text, {tensor},
           kNumber, within,
           [=](State &, const std::vector<Numbers> &in) { return Numbers{in[0][index]}; });
  }

  void AddLabel(int within) {
    const Name tensor = Tensor(within);
    AddMap("op: classify, labels: [0, 1, 2], from: " + tensor.text, {tensor}, kLabel, within,
           [](State &, const std::vector<Numbers> &in) {
             return Numbers{std::max_element(in[0].begin(), in[0].end()) - in[0].begin()};
           });
  }

  // Columns of an image's whole height.
  void AddTiles(int within) {
    const Name image = Pick(kImage, within).value_or(names_[0]);
    const int64_t width = 2 + Below(4);
    const int set = static_cast<int>(scopes_.size());
    scopes_.push_back({image.scope});
    const int tiles = Define(NextName() + ".image", kImage, set);
    const int columns = Define(NextName() + ".column", kNumber, set);
    steps_.push_back(NextName() + ": {op: tile, height: 32, width: " + std::to_string(width) +
                     ", from: " + image.text + "}");
    actions_.emplace_back([=](State &state) {
      for (size_t item = 0; item < state.parents[image.scope].size(); item++) {
        const Numbers whole = Read(state, image, image.scope, item).value_or(Numbers(4));
        const int64_t side = std::min(width, whole[2]);
        for (int64_t column = 0; column * width < whole[2]; column++) {
          const int64_t left = whole[0] + std::min(column * width, whole[2] - side);
          state.parents[set].push_back(item);
          state.values[tiles].emplace_back(Numbers{left, whole[1], side, whole[3]});
          state.values[columns].emplace_back(Numbers{column});
        }
      }
    });
  }

  // For each owner of a set, those of its items that have a value.
  std::vector<std::vector<size_t>> Members(State &state, const Name &name) const {
    const int owner = Owner(name.scope);
    std::vector<std::vector<size_t>> members(state.parents[owner].size());
    for (size_t item = 0; item < state.parents[name.scope].size(); item++) {
      if (!Read(state, name, name.scope, item)) continue;
      members[Ancestor(state, name.scope, item, owner)].push_back(item);
    }
    return members;
  }

  void AddFilter(int within) {
    const Name score = Pick(kNumber, within).value_or(names_[1]);
    if (score.scope == kRoot) return;
    const std::optional<Test> where = Below(2) ? PickTest(score.scope) : std::nullopt;
    const size_t best = 1 + Below(Below(2) ? 3 : 100);
    const int subset = static_cast<int>(scopes_.size());
    scopes_.push_back({score.scope, NextName()});
    steps_.push_back(NextName() + ": {op: filter, from: {score: " + score.text + "}, best: " +
                     std::to_string(best) + (where ? ", where: " + Yaml(*where) : "") + "}");
    actions_.emplace_back([=](State &state) {
      for (const std::vector<size_t> &members : Members(state, score)) {
        std::vector<size_t> kept;
        std::copy_if(members.begin(), members.end(), std::back_inserter(kept),
                     [&](size_t item) { return Holds(state, where, score.scope, item); });
        std::stable_sort(kept.begin(), kept.end(), [&](size_t a, size_t b) {
          return Read(state, score, score.scope, a) > Read(state, score, score.scope, b);
        });
        kept.resize(std::min(kept.size(), best));
        std::sort(kept.begin(), kept.end());
        state.parents[subset].insert(state.parents[subset].end(), kept.begin(), kept.end());
      }
    });
  }

  // The largest of tensors, or the sum of numbers.
  void AddReduce(int within) {
    const Name in = Pick(Below(2) ? kTensor : kNumber, within).value_or(names_[1]);
    if (in.scope == kRoot) return;
    const bool sums = in.kind == kNumber;
    const int value = Define(NextName(), in.kind, Owner(in.scope));
    steps_.push_back(NextName() + ": {op: reduce, by: " + (sums ? "sum" : "max") +
                     ", from: " + in.text + "}");
    actions_.emplace_back([=](State &state) {
      for (const std::vector<size_t> &members : Members(state, in)) {
        Cell total = sums ? Cell(Numbers{0}) : std::nullopt;
        for (size_t item : members) {
          Numbers next = Read(state, in, in.scope, item).value_or(Numbers{});
          for (size_t i = 0; total && i < next.size(); i++) {
            next[i] = sums ? next[i] + total->at(i) : std::max(next[i], total->at(i));
          }
          total = next;
        }
        state.values[value].push_back(total);
      }
    });
  }

  std::mt19937 &random_;
  std::vector<Scope> scopes_ = {{kRoot}, {kRoot}};
  std::vector<Name> names_;
  std::vector<Name> outputs_;
  std::vector<std::string> steps_ = {"patch: {op: crop, from: {image: page, region: boxes.quad}}"};
  std::vector<std::function<void(State &)>> actions_;
};

// With no boxes, a few, or more than one chunk of them.
Request RandomRequest(std::mt19937 &random, int most_boxes) {
  Request request = {Picture(Between(random, 8, 32), Between(random, 3, 8))};
  for (uint8_t &byte : request.page.rgb) byte = Between(random, 0, 3);
  for (int count = Between(random, most_boxes / 2, most_boxes); count > 0; count--) {
    const int left = Between(random, 0, request.page.width - 7);
    const int top = Between(random, 0, request.page.height - 2);
    for (int side : {left, top, left + Between(random, 1, 7), top + 2}) {
      request.boxes.push_back(side);
    }
  }
  return request;
}

std::string Flattened(const pipeline_value_t *value) {
  const pipeline_value_kind_t kind = pipeline_result_kind(value);
  if (kind == PIPELINE_VALUE_NULL) return " null";
  if (kind == PIPELINE_VALUE_TEXT) return std::string(" ") + pipeline_result_text(value);
  if (kind == PIPELINE_VALUE_NUMBER) {
    return " " + std::to_string(std::llround(pipeline_result_number(value)));
  }
  std::string text;
  for (size_t i = 0; i < pipeline_result_count(value); i++) {
    const char *field = pipeline_result_field_name(value, i);
    text += field ? Flattened(pipeline_result_field(value, field)) + "\n"
                  : Flattened(pipeline_result_item(value, i));
  }
  return text;
}

using RandomPipelines = ToyTest;

TEST_F(RandomPipelines, AgreeWithASerialInterpreter) {
  folder.Write("total.onnx", OnnxWriter()
                                 .Input("x")
                                 .Node("Round", {"x"}, "whole")
                                 .Node("ReduceSum", {"whole"}, "y", {{"axes", {2, 3}}})
                                 .Output("y")
                                 .Bytes());
  folder.Write("sum.onnx",
               OnnxWriter().Input("a").Input("b").Node("Add", {"a", "b"}, "y").Output("y").Bytes());
  std::mt19937 random = TestRandom();
  for (int turn = 0; turn < 150; turn++) {
    const RandomGraph graph(random);
    SCOPED_TRACE(graph.Config());
    const std::string batching = Replaced(
        Replaced(graph.Config(), "total.onnx", "{path: total.onnx, batching: {wait_ms: 0.5}}"),
        "sum.onnx", "{path: sum.onnx, batching: true}");
    const Pipeline pipeline =
        Load(turn % 2 ? graph.Config()
                      : std::string(turn % 4 ? "priority: low\n" : "priority: high\n") + batching);
    ASSERT_TRUE(pipeline) << error.message;
    const Request requests[] = {RandomRequest(random, 0), RandomRequest(random, 8),
                                RandomRequest(random, 140)};
    std::vector<std::future<std::string>> answers;
    for (const Request &request : requests) {
      answers.push_back(std::async(std::launch::async, [&] {
        const std::vector<int64_t> shape = {static_cast<int64_t>(request.boxes.size() / 4), 4};
        const Result result =
            Run(pipeline, {request.page.Input("page"), TensorInput(request.boxes, shape, "boxes")});
        return result ? Flattened(pipeline_result_outputs(result.get())) : error.message;
      }));
    }
    for (size_t i = 0; i < answers.size(); i++) {
      ASSERT_EQ(answers[i].get(), graph.Interpret(requests[i]));
    }
  }
}

}  // namespace
