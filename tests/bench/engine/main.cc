// The engine beside libtorch. It prints one row for each workload, with both times and their ratio
// on one thread and on two. With --scaling, it prints peak memory, and growth at ten times the
// size.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <thread>

#include "strain/base/random.h"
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

/// Holds one workload's operands at a time, across Google Benchmark's trial runs and repetitions.
class Stage {
 public:
  void time(benchmark::State& state, const Workload& workload, const Contender& contender,
            int threads) {
    if (&workload != current_ || threads != threads_) {
      prepared_ = {};
      // OpenMP's idle threads spin for 200 ms, on a core that the other engine is about to need.
      if (threads_ > 1) std::this_thread::sleep_for(std::chrono::milliseconds(220));
      contender.set_threads(threads_ = threads);
      prepared_ = (current_ = &workload)->prepare();
      const double checksum = prepared_.checksum();
      const double first = checksums_.try_emplace(workload.name, checksum).first->second;
      agrees_ = std::abs(checksum - first) <= 1e-3 * first;
    }
    if (!agrees_) return state.SkipWithError("the engines' results differ");
    while (state.KeepRunning()) prepared_.run();
  }

 private:
  const Workload* current_ = nullptr;
  int threads_ = 1;
  Prepared prepared_;
  bool agrees_ = true;
  std::map<std::string, double> checksums_;
};

/// Keeps each benchmark's least time, which is the one that other processes disturbed least.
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
      const double each = run.real_accumulated_time / static_cast<double>(run.iterations);
      double& least = seconds.try_emplace(name, each).first->second;
      least = std::min(least, each);
    }
  }

  std::map<std::string, double> seconds;
};

void compare_speed(const Pair& engines) {
  Stage stage;
  for (std::size_t at = 0; at < engines[0].timed.size(); ++at) {
    for (const int threads : {1, 2}) {
      for (const Contender& engine : engines) {
        benchmark::RegisterBenchmark(label(engine.timed[at], threads, engine).c_str(),
                                     [&, at, threads](benchmark::State& state) {
                                       stage.time(state, engine.timed[at], engine, threads);
                                     })
            ->UseRealTime()
            ->MinTime(0.08)
            ->Repetitions(3);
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
      const double own = times.seconds[label(workload, threads, engines[0])];
      const double peer = times.seconds[label(workload, threads, engines[1])];
      row += own == 0 ? std::string(30, ' ')
                      : fmt::format("{:>10}{:>10}{:>7.2f}x  ", print_time(own), print_time(peer),
                                    peer / own);
    }
    if (row.find('x') != std::string::npos) fmt::print("{:<36}{}\n", workload.name, row);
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
Cost cost_of(const Workload& workload) {
  workload.prepare().run();  // An engine's first call loads code and makes caches.
  const Prepared prepared = workload.prepare();
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  const double before = mebibytes("VmRSS:");
  prepared.run();
  Cost cost{.peak = mebibytes("VmHWM:") - before};
  for (int repeat = 0; repeat < 3; ++repeat) {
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
    const Cost own = cost_of(engines[0].scaled[at]);
    const Cost peer = cost_of(engines[1].scaled[at]);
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
  if (!scaling && benchmark::ReportUnrecognizedArguments(count, arguments)) return 2;
  try {
    const bench::Pair engines = {bench::own_engine(), bench::libtorch()};
    scaling ? bench::compare_scaling(engines) : bench::compare_speed(engines);
  } catch (const std::exception& error) {
    fmt::print(stderr, "engine_bench: {}\n", error.what());
    return 1;
  }
}
