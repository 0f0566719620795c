// The engine beside libtorch. It prints one row for each workload, with both times and their ratio
// on one thread and on two. With --scaling, it prints peak memory, and growth at ten times the
// size. With --busy [PATTERN], it times one thread in a way that other programs disturb less.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <fstream>
#include <map>
#include <numeric>
#include <regex>
#include <thread>
#include <utility>

#include "strain/base/random.h"
#include "strain/memory/device_memory.h"
#include "tests/bench/engine/workload.h"

namespace bench {

std::vector<float> sample(const Shape& shape, float low, float high) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  strain::Random random(count + std::hash<float>()(low));
  std::vector<float> values(count);
  for (float& value : values) value = low + (high - low) * static_cast<float>(random.uniform());
  return values;
}

namespace {

using Pair = std::array<Contender, 2>;

std::string label(const Workload& workload, int threads, const Contender& contender) {
  return fmt::format("{}/{}/{}", workload.name, threads, contender.name);
}

std::string print_time(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.0f} ns", seconds * 1e9);
  if (seconds < 1e-3) return fmt::format("{:.3g} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} s", seconds);
}

/// The engines take turns this many times, since a shared machine's speed drifts.
constexpr std::size_t kRounds = 5;

bool agree(double own, double peer) { return std::abs(peer - own) <= 1e-3 * own; }

/// Holds both engines' operands for one workload at a time.
class Stage {
 public:
  explicit Stage(const Pair& engines) : engines_(engines) {}

  void time(benchmark::State& state, std::size_t workload, std::size_t side, int threads) {
    if (workload != workload_ || threads != threads_) prepare(workload, threads);
    // OpenMP's idle threads spin for 200 ms, on a core that the other engine is about to need.
    if (std::exchange(side_, side) > side && threads > 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(220));
    if (!agrees_) return state.SkipWithError("the engines' results differ");
    while (state.KeepRunning()) prepared_[side].run();
  }

 private:
  void prepare(std::size_t workload, int threads) {
    if (threads_ > 1) std::this_thread::sleep_for(std::chrono::milliseconds(220));
    prepared_ = {};
    std::array<double, 2> checksums{};
    for (const std::size_t side : {0, 1}) {
      engines_[side].set_threads(threads);
      prepared_[side] = engines_[side].timed[workload].prepare();
      checksums[side] = prepared_[side].checksum();
    }
    agrees_ = agree(checksums[0], checksums[1]);
    workload_ = workload;
    threads_ = threads;
    side_ = 1;
  }

  const Pair& engines_;
  std::size_t workload_ = 0;
  int threads_ = 0;
  /// The engine that ran last.
  std::size_t side_ = 0;
  std::array<Prepared, 2> prepared_;
  bool agrees_ = true;
};

/// Keeps each benchmark's time in each round.
class Times final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    return true;
  }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      if (run.real_accumulated_time == 0) throw std::runtime_error(name + ": the results differ");
      seconds[name].push_back(run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }

  std::map<std::string, std::vector<double>> seconds;
};

/// Both times in the round with the median ratio, and that ratio. Blank if a filter left one out.
std::string print_speed(const std::vector<double>& own, const std::vector<double>& peer) {
  if (own.empty() || own.size() != peer.size()) return std::string(30, ' ');
  std::vector<std::size_t> rounds(own.size());
  std::iota(rounds.begin(), rounds.end(), 0);
  std::ranges::sort(rounds, {}, [&](std::size_t round) { return peer[round] / own[round]; });
  const std::size_t median = rounds[rounds.size() / 2];
  return fmt::format("{:>10}{:>10}{:>7.2f}x  ", print_time(own[median]), print_time(peer[median]),
                     peer[median] / own[median]);
}

void compare_speed(const Pair& engines) {
  Stage stage(engines);
  for (std::size_t at = 0; at < engines[0].timed.size(); ++at) {
    for (const int threads : {1, 2}) {
      for (std::size_t turn = 0; turn < 2 * kRounds; ++turn) {
        const std::size_t side = turn % 2;
        benchmark::RegisterBenchmark(label(engines[side].timed[at], threads, engines[side]).c_str(),
                                     [&stage, at, side, threads](benchmark::State& state) {
                                       stage.time(state, at, side, threads);
                                     })
            ->UseRealTime()
            ->MinTime(0.04);
      }
    }
  }
  Times times;
  benchmark::RunSpecifiedBenchmarks(&times);
  fmt::print("{:<36}{:>10}{:>10}{:>8}{:>12}{:>10}{:>8}\n", "", "1 thread", "libtorch", "speed",
             "2 threads", "libtorch", "speed");
  for (const Workload& workload : engines[0].timed) {
    std::string row;
    for (const int threads : {1, 2}) {
      row += print_speed(times.seconds[label(workload, threads, engines[0])],
                         times.seconds[label(workload, threads, engines[1])]);
    }
    if (row.find('x') != std::string::npos) fmt::print("{:<36}{}\n", workload.name, row);
  }
}

/// The processor time that this thread spends on one run, averaged over `runs`.
double thread_seconds(const Prepared& prepared, int runs) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  const double start = now();
  for (int run = 0; run < runs; ++run) prepared.run();
  return (now() - start) / runs;
}

/// The engines take many turns of a few milliseconds, so that both meet the same disturbances.
void compare_speed_when_busy(const Pair& engines, const std::regex& pattern) {
  constexpr int kTurns = 31;
  for (const Contender& engine : engines) engine.set_threads(1);
  fmt::print("{:<36}{:>10}{:>10}{:>8}\n", "", "1 thread", "libtorch", "speed");
  for (std::size_t at = 0; at < engines[0].timed.size(); ++at) {
    const std::string& name = engines[0].timed[at].name;
    if (!std::regex_search(name, pattern)) continue;
    const std::array sides = {engines[0].timed[at].prepare(), engines[1].timed[at].prepare()};
    if (!agree(sides[0].checksum(), sides[1].checksum()))
      throw std::runtime_error(name + ": the results differ");
    const int runs = static_cast<int>(std::ceil(2e-3 / thread_seconds(sides[0], 3)));
    std::array<std::vector<double>, 2> seconds;
    for (int turn = 0; turn < 2 * kTurns; ++turn)
      seconds[turn % 2].push_back(thread_seconds(sides[turn % 2], runs));
    fmt::print("{:<36}{}\n", name, print_speed(seconds[0], seconds[1]));
  }
}

double mebibytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) / 1024;
  }
  throw std::runtime_error("/proc/self/status does not give the memory in use");
}

struct Cost {
  double seconds = HUGE_VAL;
  double peak = 0;
};

/// The peak is of resident memory during one step, over what the operands take.
Cost cost_of(const Workload& workload, int repeats) {
  workload.prepare().run();  // An engine's first call loads code and makes caches.
  const Prepared prepared = workload.prepare();
  malloc_trim(0);
  strain::empty_cache(strain::Device::cpu());
  std::ofstream("/proc/self/clear_refs") << "5";
  const double before = mebibytes("VmRSS:");
  prepared.run();
  Cost cost{.peak = mebibytes("VmHWM:") - before};
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    prepared.run();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    cost.seconds = std::min(cost.seconds, taken.count());
  }
  return cost;
}

void compare_scaling(const Pair& engines) {
  // Otherwise malloc moves this threshold, and only the larger size would pay for new pages.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  for (const Contender& engine : engines) engine.set_threads(1);
  fmt::print("{:<28}{:>10}{:>10}{:>8}{:>10}{:>13}{:>15}\n", "", "peak MiB", "libtorch", "ratio",
             "time", "time growth", "memory growth");
  Cost smaller;
  for (std::size_t at = 0; at < engines[0].scaled.size(); ++at) {
    const Cost own = cost_of(engines[0].scaled[at], 3);
    // Only the peer's peak is printed, and its time over many rows is quadratic.
    const Cost peer = cost_of(engines[1].scaled[at], 0);
    fmt::print("{:<28}{:>10.1f}{:>10.1f}{:>8.2f}{:>10}", engines[0].scaled[at].name, own.peak,
               peer.peak, own.peak / peer.peak, print_time(own.seconds));
    if (at % 2 == 1)
      fmt::print("{:>12.1f}x{:>14.1f}x", own.seconds / smaller.seconds, own.peak / smaller.peak);
    fmt::print("\n");
    smaller = own;
  }
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  const bool scaling = count == 2 && arguments[1] == std::string_view("--scaling");
  const bool busy = (count == 2 || count == 3) && arguments[1] == std::string_view("--busy");
  if (!scaling && !busy && benchmark::ReportUnrecognizedArguments(count, arguments)) return 2;
  try {
    const bench::Pair engines = {bench::own_engine(), bench::libtorch()};
    if (busy) {
      bench::compare_speed_when_busy(engines, std::regex(count == 3 ? arguments[2] : ""));
    } else {
      scaling ? bench::compare_scaling(engines) : bench::compare_speed(engines);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "engine_bench: {}\n", error.what());
    return 1;
  }
}
