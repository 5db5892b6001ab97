// Writes small ONNX models with float inputs, so that a C++ test can spell out the model that it
// needs and depend on no file.
#ifndef TARN_TESTS_SUPPORT_ONNX_WRITER_H
#define TARN_TESTS_SUPPORT_ONNX_WRITER_H

#include <cstdint>
#include <map>
#include <string>
#include <vector>

class OnnxWriter {
 public:
  using Dims = std::vector<int64_t>;

  // Adds a float input. A dimension of -1 is free, and with no `dims` any shape is accepted.
  OnnxWriter &Input(const std::string &name, const Dims &dims = {});
  OnnxWriter &Output(const std::string &name);
  OnnxWriter &Weights(const std::string &name, const Dims &dims, const std::vector<float> &values);
  // Each attribute is written both as a list and, by its first entry, as one integer.
  OnnxWriter &Node(const std::string &op, const std::vector<std::string> &inputs,
                   const std::string &output, const std::map<std::string, Dims> &attributes = {});
  // A Loop of `turns` turns with no state, which stacks the second output of `body`.
  OnnxWriter &Loop(const std::string &turns, const OnnxWriter &body, const std::string &output);
  OnnxWriter &Metadata(const std::string &key, const std::string &value);
  std::string Bytes() const;

  // One length-delimited protobuf field.
  static std::string Field(int number, const std::string &content);

 private:
  std::string graph_;
  std::string metadata_;
};

// A model of one node, from input "x" to output "y".
OnnxWriter OneNodeModel(const std::string &op,
                        const std::map<std::string, OnnxWriter::Dims> &attributes = {});

#endif
