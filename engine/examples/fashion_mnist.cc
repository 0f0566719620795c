// Trains a classifier on Fashion-MNIST, saves it, and reloads it into a new model. Top-5 accuracy
// is computed with the steps that broke in the report behind repro/view-strides.
//
// Usage: fashion_mnist [DATA_FOLDER [MODEL_FILE]]

#include <strain/strain.h>
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <memory>
#include <stdexcept>

using namespace strain;

namespace {

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kBatch = 128;
constexpr int kEpochs = 4;
constexpr double kRequiredAccuracy = 0.85;

/// Reads a gzipped IDX file of bytes: `count` items of `item_shape`, after a big-endian header.
Tensor read_idx(const std::filesystem::path& path, const Dims& item_shape) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw std::runtime_error("cannot open " + path.string() +
                             "; install dataset-fashion-mnist, or name the folder of its files");
  }
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> block(1 << 20);
  int status = Z_OK;
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  if (const char* const cause = gzerror(file.get(), &status); status != Z_OK) {
    throw std::runtime_error(cause);
  }

  const std::size_t rank = item_shape.size() + 1;
  Dims header = Dims::filled(rank + 1, 0);
  const std::size_t header_bytes = std::min(4 * header.size(), bytes.size());
  for (std::size_t i = 0; i < header_bytes; ++i) header[i / 4] = header[i / 4] * 256 + bytes[i];
  const Dims shape = item_shape.inserted(0, header[1]);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  if (header != shape.inserted(0, 0x800 + static_cast<std::int64_t>(rank)) || count == 0 ||
      bytes.size() != header_bytes + count) {
    throw std::runtime_error(path.string() + " is not a whole IDX file of items of shape " +
                             to_string(item_shape));
  }
  return tensor<std::uint8_t>(std::span(bytes).subspan(header_bytes), shape);
}

struct Dataset {
  Dataset(const std::filesystem::path& folder, const std::string& part)
      : images(read_idx(folder / (part + "-images-idx3-ubyte.gz"), {kSide, kSide})),
        labels(to(read_idx(folder / (part + "-labels-idx1-ubyte.gz"), {}), DType::kI64)) {
    if (images.size(0) != size())
      throw std::runtime_error("the images and labels differ in number");
  }

  std::int64_t size() const { return labels.size(0); }

  Tensor images;
  Tensor labels;
};

struct Classifier {
  explicit Classifier(Random& random) : hidden(kSide * kSide, 128, random), head(128, 10, random) {}

  Tensor operator()(const Tensor& images) const {
    return head(relu(hidden(flatten(images, 1) / 127.5 - 1)));
  }
  nn::Parameters parameters() const { return {{"hidden", hidden}, {"head", head}}; }

  nn::Linear hidden;
  nn::Linear head;
};

/// One pass over `data` in a random order. Gives the mean loss.
double train(const Classifier& model, nn::Optimizer& optimizer, const Dataset& data,
             Random& random) {
  const Tensor order = sort(rand(data.size(), random, DType::kF64)).indices;
  double total = 0;
  for (std::int64_t first = 0; first < data.size(); first += kBatch) {
    const Tensor batch = slice(order, 0, first, first + kBatch);
    const Tensor loss = cross_entropy(model(index_select(data.images, 0, batch)),
                                      index_select(data.labels, 0, batch));
    optimizer.zero_grad();
    backward(loss);
    optimizer.step();
    total += item<double>(loss * batch.numel());
  }
  return total / static_cast<double>(data.size());
}

struct Accuracy {
  double top1 = 0;
  double top5 = 0;

  bool operator==(const Accuracy&) const = default;
};

Accuracy evaluate(const Classifier& model, const Dataset& data) {
  const NoGrad no_grad;
  Accuracy hits;
  for (std::int64_t first = 0; first < data.size(); first += kBatch) {
    const Tensor logits = model(slice(data.images, 0, first, first + kBatch));
    const Tensor target = slice(data.labels, 0, first, first + kBatch);
    // Strides (1,5) meet strides (0,1) here. The result is contiguous whatever its operands'
    // layouts, so the view below cannot fail.
    const Tensor predicted = transpose(topk(logits, 5, 1).indices, 0, 1);
    const Tensor correct = eq(predicted, expand(view(target, {1, -1}), predicted.shape()));
    const auto within = [&](std::int64_t k) {
      return item<double>(sum(view(slice(correct, 0, 0, k), -1)));
    };
    hits.top1 += within(1);
    hits.top5 += within(5);
  }
  const auto count = static_cast<double>(data.size());
  return {hits.top1 / count, hits.top5 / count};
}

std::ostream& operator<<(std::ostream& stream, const Accuracy& accuracy) {
  return stream << "top-1 " << 100 * accuracy.top1 << "%, top-5 " << 100 * accuracy.top5 << '%';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    std::cerr << "usage: fashion_mnist [DATA_FOLDER [MODEL_FILE]]\n";
    return 2;
  }
  const std::filesystem::path folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const std::filesystem::path file = argc > 2 ? argv[2] : "fashion_mnist.safetensors";
  const Dataset training(folder, "train");
  const Dataset test(folder, "t10k");

  Random random(1);
  const Classifier model(random);
  nn::Adam optimizer(model.parameters(), {.lr = 2e-3});
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    const double loss = train(model, optimizer, training, random);
    optimizer.set_lr(optimizer.lr() / 2);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << "epoch " << epoch << ": loss " << loss << " after " << elapsed.count() << " s\n"
              << std::flush;
  }
  const Accuracy trained = evaluate(model, test);
  std::cout << "on " << test.size() << " test images: " << trained << '\n';

  nn::save(model.parameters(), file);
  const Classifier reloaded(random);
  nn::load(reloaded.parameters(), file);
  const Accuracy again = evaluate(reloaded, test);
  std::cout << "reloaded from " << file.string() << ": " << again << '\n';
  return trained.top1 >= kRequiredAccuracy && again == trained ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "fashion_mnist: " << error.what() << '\n';
  return 2;
}
