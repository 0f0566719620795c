// A small language model with grouped heads, rotary embedding and a gated feed-forward layer. It
// loads what transformer.py saved from PyTorch, and compares its logits and ten steps of training.

#include <strain/strain.h>

#include <iostream>

using namespace strain;

namespace {

constexpr std::int64_t kWords = 256;
constexpr std::int64_t kWidth = 128;
constexpr std::int64_t kHead = 32;
constexpr std::int64_t kKeyHeads = 2;
constexpr DType kDType = DType::kF64;
// Both sides work in f64 on values near 1. One step in f32 would show at 2^-24.
constexpr double kTolerance = 0x1p-36;

struct Block {
  Tensor operator()(const Tensor& input) const {
    const Tensor normed = first_norm(input);
    const auto heads_of = [&](const nn::Linear& layer) {
      return transpose(view(layer(normed), {input.size(0), input.size(1), -1, kHead}), 1, 2);
    };
    const Tensor heads = scaled_dot_product_attention(
        rope(heads_of(query)), rope(heads_of(key)), heads_of(value), std::nullopt,
        /*is_causal=*/true, std::nullopt, /*enable_gqa=*/true);
    const Tensor x = input + mix(flatten(transpose(heads, 1, 2), 2));
    const Tensor y = second_norm(x);
    return x + down(silu(gate(y)) * up(y));
  }

  nn::Parameters parameters() const {
    return {{"first_norm", first_norm},
            {"second_norm", second_norm},
            {"query", query},
            {"key", key},
            {"value", value},
            {"mix", mix},
            {"gate", gate},
            {"up", up},
            {"down", down}};
  }

  nn::RMSNorm first_norm, second_norm;
  nn::Linear query, key, value, mix, gate, up, down;
};

Block new_block(Random& random) {
  const auto norm = [] { return nn::RMSNorm(kWidth, {.dtype = kDType}); };
  const auto linear = [&](std::int64_t in, std::int64_t out) {
    return nn::Linear(in, out, random, {.bias = false, .dtype = kDType});
  };
  return {norm(),
          norm(),
          linear(kWidth, kWidth),
          linear(kWidth, kKeyHeads * kHead),
          linear(kWidth, kKeyHeads * kHead),
          linear(kWidth, kWidth),
          linear(kWidth, 3 * kWidth),
          linear(kWidth, 3 * kWidth),
          linear(3 * kWidth, kWidth)};
}

struct Transformer {
  explicit Transformer(Random& random)
      : words(kWords, kWidth, random, {.dtype = kDType}),
        blocks{new_block(random), new_block(random)},
        head(kWidth, kWords, random, {.dtype = kDType}) {}

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = words(tokens);
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }

  nn::Parameters parameters() const {
    return {{"words", words}, {"blocks", blocks}, {"norm", norm}, {"head", head}};
  }

  nn::Embedding words;
  std::vector<Block> blocks;
  nn::LayerNorm norm{kWidth, {.dtype = kDType}};
  nn::Linear head;
};

bool agrees(const std::string& what, const Tensor& own, const Tensor& theirs) {
  const auto difference = item<double>(amax(abs(own - theirs)));
  std::cout << what << ": within " << difference << " of PyTorch\n";
  return difference <= kTolerance;
}

bool compare_with(const char* path) {
  Random random(1);
  const Transformer model(random);
  if (!nn::load_matching(model.parameters(), path).missing.empty())
    throw FileError("transformer", "the file lacks some of the weights");
  const nn::Parameters saved = nn::read_safetensors(path).tensors;
  const Tensor tokens = slice(saved.at("text"), 1, 0, -1);
  const Tensor next = flatten(slice(saved.at("text"), 1, 1));
  bool is_right = agrees("logits", model(tokens), saved.at("logits"));

  nn::Adam adam(model.parameters(), {.weight_decay = 0.1, .decoupled_weight_decay = true});
  for (std::int64_t step = 0; step < 10; ++step) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(flatten(model(tokens), 0, 1), next);
    backward(loss);
    nn::clip_grad_norm_(model.parameters(), 0.25);
    adam.step();
    is_right &= agrees("loss " + std::to_string(item<double>(loss)), loss,
                       select(saved.at("losses"), 0, step));
  }
  return is_right;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: transformer FILE, which `python transformer.py FILE` writes\n";
    return 2;
  }
  try {
    return compare_with(arguments[1]) ? 0 : 1;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
