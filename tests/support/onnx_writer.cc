#include "tests/support/onnx_writer.h"

namespace {

constexpr int kFloatType = 1;
constexpr int kOpset = 13;

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string Integer(int number, int64_t value) {
  return Varint(number << 3) + Varint(value);
}

std::string Port(const std::string &name, const OnnxWriter::Dims &dims) {
  std::string shape;
  for (int64_t dim : dims) shape += OnnxWriter::Field(1, Integer(1, dim));
  const std::string tensor = Integer(1, kFloatType) + OnnxWriter::Field(2, shape);
  return OnnxWriter::Field(1, name) + OnnxWriter::Field(2, OnnxWriter::Field(1, tensor));
}

}  // namespace

std::string OnnxWriter::Field(int number, const std::string &content) {
  return Varint(number << 3 | 2) + Varint(content.size()) + content;
}

OnnxWriter &OnnxWriter::Input(const std::string &name, const Dims &dims) {
  graph_ += Field(11, Port(name, dims));
  return *this;
}

OnnxWriter &OnnxWriter::Output(const std::string &name) {
  graph_ += Field(12, Port(name, {}));
  return *this;
}

OnnxWriter &OnnxWriter::Weights(const std::string &name, const Dims &dims,
                                const std::vector<float> &values) {
  std::string tensor = Integer(2, kFloatType) + Field(8, name);
  for (int64_t dim : dims) tensor += Integer(1, dim);
  const std::string raw(reinterpret_cast<const char *>(values.data()),
                        values.size() * sizeof(float));
  graph_ += Field(5, tensor + Field(9, raw));
  return *this;
}

OnnxWriter &OnnxWriter::Node(const std::string &op, const std::vector<std::string> &inputs,
                             const std::string &output,
                             const std::map<std::string, Dims> &attributes) {
  std::string node = Field(2, output) + Field(4, op);
  for (const std::string &input : inputs) node += Field(1, input);
  for (const auto &[name, values] : attributes) {
    std::string attribute = Field(1, name) + Integer(3, values.front());
    for (int64_t value : values) attribute += Integer(8, value);
    node += Field(5, attribute);
  }
  graph_ += Field(1, node);
  return *this;
}

OnnxWriter &OnnxWriter::Loop(const std::string &turns, const OnnxWriter &body,
                             const std::string &output) {
  graph_ += Field(1, Field(1, turns) + Field(1, "") + Field(2, output) + Field(4, "Loop") +
                         Field(5, Field(1, "body") + Field(6, body.graph_)));
  return *this;
}

OnnxWriter &OnnxWriter::Metadata(const std::string &key, const std::string &value) {
  metadata_ += Field(14, Field(1, key) + Field(2, value));
  return *this;
}

std::string OnnxWriter::Bytes() const {
  return Integer(1, 8) + Field(8, Integer(2, kOpset)) + metadata_ + Field(7, graph_);
}

OnnxWriter OneNodeModel(const std::string &op,
                        const std::map<std::string, OnnxWriter::Dims> &attributes) {
  return OnnxWriter().Input("x").Node(op, {"x"}, "y", attributes).Output("y");
}
