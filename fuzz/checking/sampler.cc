#include "fuzz/checking/sampler.h"

#include <algorithm>
#include <bit>

namespace strain::fuzz::checking {
namespace {

constexpr std::int64_t kFirstReach = 300;
constexpr double kMostGrowth = 1 << 22;
constexpr int kMostDraws = 20'000;

}  // namespace

Sampler::Sampler(const Problem& problem, std::uint64_t seed) : problem_(problem), random_(seed) {
  for (const auto& [name, domain] : problem.domains)
    reach_[name] = std::max(kFirstReach, 4 * domain.least_positive());
}

std::int64_t Sampler::draw_size(const Domain& domain, Tier tier) {
  if (domain.is_listed() && random_.percent(70)) return domain.at(random_.below(domain.count()));
  const Scale scale = tier == Tier::vector    ? Scale::vector
                      : tier == Tier::blocked ? Scale::blocked
                                              : Scale::tiny;
  const std::int64_t size = Theme{DType::f32, scale, false, 0}.size(random_);
  // A small size counts the values that are allowed, so that it can be a few blocks.
  if (size <= 6) return domain.at(size == 0 ? 0 : domain.index_from(1) + size - 1);
  const std::int64_t least = domain.least_positive();
  return domain.at(domain.index_from(size < least ? least + size : size));
}

double Sampler::growth_of(const Signature& signature) const {
  double growth = 1;
  for (const auto& [name, domain] : problem_.domains) {
    const auto size = static_cast<double>(signature.sizes.at(name));
    if (name != long_size_)
      growth *= std::max(size / static_cast<double>(domain.least_positive()), 1.0);
  }
  return growth;
}

Signature Sampler::draw(Tier tier) {
  const check::Spec& spec = problem_.spec;
  const auto& domains = problem_.domains;
  Signature signature;
  signature.dtype =
      spec.dtypes[signatures_ < spec.dtypes.size() ? signatures_
                                                   : random_.below(std::ssize(spec.dtypes))];
  for (const Input& input : problem_.inputs) {
    const std::vector<DType> own = problem_.argument(input.name).dtypes;
    signature.dtypes.push_back(own.empty() ? signature.dtype : random_.among(own));
  }
  for (const auto& [name, texts] : problem_.scalar_texts)
    signature.choices[name] = random_.below(std::ssize(texts));
  for (const auto& [name, domain] : domains)
    signature.sizes[name] = draw_size(domain, tier == Tier::long_lane ? Tier::tiny : tier);
  long_size_.clear();
  if (tier == Tier::long_lane && !domains.empty()) {
    const auto seconds_of = [&](const auto& size) { return long_seconds_[size.first]; };
    const auto& [name, domain] = random_.percent(20)
                                     ? random_.among(domains)
                                     : *std::ranges::min_element(domains, {}, seconds_of);
    const std::int64_t top =
        static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(reach_[name]))) - 1;
    const std::int64_t power = std::int64_t{1}
                               << (random_.percent(40)
                                       ? top
                                       : random_.between(std::min<std::int64_t>(top, 7), top));
    const std::int64_t step = random_.pick<std::int64_t>({-1, 0, 1, 1, random_.below(power)});
    signature.sizes[long_size_ = name] = domain.at(domain.index_from(power + step) +
                                                   (step == -1 && !domain.has(power - 1) ? -1 : 0));
  }
  for (int attempt = 0; attempt < 64 && growth_of(signature) > budget(tier).most_growth;
       ++attempt) {
    const auto& [name, domain] = random_.among(domains);
    if (name != long_size_)
      signature.sizes[name] = domain.at(domain.index_from(1) + random_.below(attempt < 32 ? 2 : 1));
  }
  return signature;
}

Signature Sampler::next_signature() {
  const bool is_plain = signatures_ < problem_.spec.dtypes.size();
  const auto used = [](const Budget& each) { return each.seconds / each.share; };
  tier_ = static_cast<Tier>(std::ranges::min_element(budgets_, {}, used) - budgets_.begin());
  if (is_plain) tier_ = Tier::tiny;
  for (int draws = 0; draws < kMostDraws; ++draws) {
    // The sizes that the spec admits together may all be of another tier.
    if (draws > 200)
      tier_ = random_.pick({Tier::tiny, Tier::vector, Tier::blocked, Tier::long_lane});
    Signature signature = draw(tier_);
    for (const auto& [name, domain] : problem_.domains) {
      if (is_plain && draws < 100)
        signature.sizes[name] =
            domain.at(domain.index_from(2) + (domain.least_positive() > 4 ? 0 : random_.below(3)));
    }
    if (!problem_.admits(signature)) continue;
    growth_ = long_size_.empty() ? growth_of(signature) : kMostGrowth;
    if (is_plain) growth_ = 1;
    ++signatures_;
    return signature;
  }
  throw check::SpecError(
      "no sizes were found that meet `where`, divide as the shapes ask, and leave a value for each "
      "index; list some in sizes");
}

Case Sampler::with_new_data(Case call, const std::vector<Slot>& slots) {
  const bool has_long_lanes =
      std::ranges::any_of(call.signature.sizes, [](const auto& size) { return size.second > 200; });
  const std::vector<Recipe> recipes = draw_recipes(random_, problem_.inputs.size(), has_long_lanes);
  for (std::size_t k = 0; k < slots.size(); ++k) {
    using enum Recipe::Base;
    call.operands[k].recipe =
        k < recipes.size()
            ? recipes[k]
            : Recipe{.base = random_.pick({ints, ints, normal, dense, counts, ones, sparse}),
                     .seed = random_.bits()};
  }
  call.guards_start = random_.percent(25);
  return call;
}

Case Sampler::next_case(const Signature& signature, const std::vector<Slot>& slots) {
  Case call{signature, std::vector<Operand>(slots.size())};
  if (cases_++ == 0) {
    for (Operand& operand : call.operands) operand.recipe.seed = random_.bits();
    return call;
  }
  const int odd = random_.pick({0, 0, 30, 50, 100});
  for (Operand& operand : call.operands) operand.layout = random_.percent(odd) ? random_.bits() : 0;
  return with_new_data(std::move(call), slots);
}

void Sampler::note(const Signature& signature, double seconds, double cost) {
  Budget& tier = budget(tier_);
  tier.seconds += seconds;
  if (!long_size_.empty()) {
    const std::int64_t size = signature.sizes.at(long_size_);
    std::int64_t& reach = reach_[long_size_];
    // One that cannot be long must not take all the turns for being quick.
    long_seconds_[long_size_] += std::max(seconds, 0.02);
    if (cost > 1) reach = std::max<std::int64_t>(std::min(reach, size * 3 / 4), 8);
    if (cost < 0.4) reach = std::max(reach, size * (cost < 0.05 ? 4 : 2));
  } else if (const double growth = growth_of(signature); cost > 1) {
    tier.most_growth = std::max(std::min(tier.most_growth, growth * 0.7), 4.0);
  } else if (cost < 0.25) {
    tier.most_growth = std::min(std::max(tier.most_growth, 2 * growth), kMostGrowth);
  }
}

}  // namespace strain::fuzz::checking
