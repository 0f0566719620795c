// libFuzzer's entry points. On its own, a worker prints its first finding and aborts, as any fuzz
// target does. Under a supervisor it sends each finding, and goes on.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>

#include "fuzz/ops/table.h"
#include "fuzz/program/file.h"
#include "fuzz/program/program.h"
#include "fuzz/program/text.h"
#include "fuzz/worker/coverage/breakpoints.h"
#include "fuzz/worker/coverage/guidance.h"
#include "fuzz/worker/faults.h"
#include "fuzz/worker/memory.h"
#include "fuzz/worker/server.h"
#include "fuzz/worker/target.h"
#include "fuzz/worker/undefined.h"
#include "strain/fuzz/adapter.h"

extern "C" {
std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] int __sanitizer_get_module_and_offset_for_pc(void* code, char* name, std::size_t room,
                                                           void** offset);
}

namespace strain::fuzz {
namespace {

// libFuzzer leaves an input out of the corpus if its run returns this.
constexpr int kDiscard = -1;
/// What libFuzzer gives to be mutated while its own corpus is empty.
constexpr std::string_view kNoParent = "\n";
/// How many of the latest inputs a new worker gives a target that chooses its own parents.
constexpr std::size_t kParentsHandedOver = 64;

std::string own_sanitizer() {
  return __asan_init != nullptr ? "address" : __tsan_init != nullptr ? "thread" : "none";
}

bool is_supervised() {
  const char* protocol = std::getenv(kSupervisedVariable);
  if (protocol != nullptr && protocol != kProtocol) {
    throw std::runtime_error(fmt::format("{}; rebuild it", kOtherProtocol));
  }
  return protocol != nullptr;
}

Status& map_status(bool supervised) {
  void* memory = mmap(nullptr, sizeof(Status), PROT_READ | PROT_WRITE,
                      supervised ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                      supervised ? kStatusDescriptor : -1, 0);
  if (memory == MAP_FAILED)
    throw std::runtime_error("cannot map the status that the supervisor shares");
  return *static_cast<Status*>(memory);
}

/// Does once what each of a bench's thousands of forks would do again. A sanitizer lists the
/// modules for its first stack, which takes longer than the rest of a crash.
void prepare_forks() {
  op_table();
  void* offset = nullptr;
  if (__sanitizer_get_module_and_offset_for_pc != nullptr)
    __sanitizer_get_module_and_offset_for_pc(__builtin_return_address(0), nullptr, 0, &offset);
}

void or_leave(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", printable(error.what()));
    leave(2);
  }
}

class Worker {
 public:
  explicit Worker(std::span<char*> arguments)
      : supervised_(is_supervised()),
        host_{map_status(supervised_), [this](const Message& message) {
                if (supervised_) write_all(kMessageDescriptor, encode(message));
              }} {
    // libFuzzer leaves the flags with two dashes to us.
    for (const std::string_view argument : arguments) {
      for (const std::string key : {"cpu", "device"}) {
        if (argument.starts_with("--" + key + "="))
          host_.settings[key] = argument.substr(key.size() + 3);
      }
      crashes_only_ = crashes_only_ || argument == "--crashes-only";
      host_.is_concurrent = host_.is_concurrent || argument == "--concurrent";
      host_.explores = host_.explores || argument == "--explore";
      unguided_ = unguided_ || argument == "--unguided";
      if (argument == kSearchFlag && supervised_) guidance_.emplace();
      if (argument.starts_with("--library=")) library_ = argument.substr(10);
      if (argument.starts_with("--cover=")) cover_ = argument.substr(8);
      if (argument.starts_with("--sample=")) sample_folder_ = argument.substr(9);
      if (!argument.starts_with("--ops=")) continue;
      for (const std::string_view op : split(argument.substr(6), ','))
        host_.ops.push_back(lower_case(trimmed(op)));
    }
    const std::vector<std::string> words(arguments.begin(), arguments.end());
    starts_children_ = supervised_ && std::ranges::count(words, kServe) > 0;
    is_child_ = supervised_ && std::ranges::count(words, kServeAsChild) > 0;
    if (is_child_) end_with_parent();
    follow_undefined_behaviour(host_.status);
    if (load_engine != nullptr) loaded_ = load_engine(words);
    // libFuzzer takes longer to start than a fork does, so a campaign's workers fork after it has.
    if (guidance_) return;
    start();
    for (const std::string_view argument : arguments) {
      if (argument == "--describe") describe();
      if (argument.starts_with("--replay=")) replay_and_leave(std::string(argument.substr(9)));
      if (argument.starts_with("--conform=")) conform(std::stoi(std::string(argument.substr(10))));
    }
  }

  /// Puts the next input in `data`, and gives its size. `other` is the second parent of a
  /// crossover.
  std::size_t next_input(std::string_view parent, std::optional<std::string_view> other,
                         std::span<std::uint8_t> data, unsigned seed) {
    Random random(seed + first_beat_);
    const bool has_corpus = guidance_ && !unguided_;
    const std::optional<std::string_view> stored =
        has_corpus ? guidance_->take_stored() : std::nullopt;
    is_new_input_ = !stored;
    if (stored) return put(*stored, data);
    // Any other parent is the last input, which libFuzzer would mutate five times over.
    if (has_corpus && (parent == kNoParent || random.percent(40)))
      parent = guidance_->choose_parent(random).value_or(parent);
    if (has_corpus && other) other = guidance_->choose_parent(random).value_or(*other);
    const std::optional<std::string> child =
        other ? target_->cross(parent, *other, random) : target_->mutate(parent, random);
    if (child) return put(*child, data);
    return other ? 0 : LLVMFuzzerMutate(data.data(), put(std::string(parent), data), data.size());
  }

  int run(std::string_view input) {
    Status& status = host_.status;
    if (!target_) or_leave([&] { start(); });
    if (guidance_ && has_grown(status, ++inputs_)) {
      host_.send(Done());
      leave(0);
    }
    status.heartbeat.add();
    status.input_key = std::hash<std::string_view>()(input);
    if (status.avoids(status.input_key)) return kDiscard;
    if (target_->keeps_without_running(input)) return conclude(input, true);
    status.input.set(input);
    status.keys.fill(status.input_key);
    status.op.set("");
    status.line = 0;
    status.work.set(0);
    status.running.set(1);
    bool has_passed = false;
    try {
      std::optional<Finding> finding = target_->run(input);
      status.programs.add();
      if (!were_breakpoints_handled()) finding.reset();
      if (finding && crashes_only_ && !is_fatal(*finding)) finding.reset();
      if (!finding && !sample_folder_.empty()) sample();
      if (finding) report(completed(*finding, supervised_ ? status.input_as_run() : input));
      for (Finding& each : take_undefined_behaviour())
        report(completed(std::move(each), supervised_ ? status.input_as_run() : input));
      has_passed = !finding;
    } catch (const ProgramError& error) {
      // libFuzzer starts an empty corpus with a blank input of its own.
      if (!supervised_ && !trimmed(plain_text(input)).empty()) {
        fmt::print(stderr, "ignored: {}\n", printable(error.in_file("input")));
      }
    }
    status.running.set(0);
    return conclude(input, has_passed);
  }

 private:
  /// Gives zero, which libFuzzer takes as "try again", for an input that does not fit.
  static std::size_t put(std::string_view input, std::span<std::uint8_t> data) {
    if (input.size() > data.size()) return 0;
    return input.copy(reinterpret_cast<char*>(data.data()), data.size());
  }

  /// Under `--serve`, this returns only in a child that is asked to fuzz.
  void start() {
    if (guidance_ && loaded_.can_fork) guidance_->follow_new_modules();
    if (starts_children_ && !guidance_) prepare_forks();
    if (starts_children_)
      start_each_child(host_.status, loaded_.can_fork, lift_reached_breakpoints);
    host_.status.outside_engine.set(0);
    target_ = make_target(host_);
    if (guidance_) join_search();
    host_.status.idle_memory.set(resident_mib(getpid()));
    if (starts_children_ || is_child_) serve();
  }

  void join_search() {
    guidance_->follow_new_modules();
    if (!unguided_) host_.thresholds = &guidance_->thresholds();
    first_beat_ = host_.status.heartbeat.get() << 32U;
    const SharedCorpus& corpus = guidance_->corpus();
    const std::size_t count = unguided_ ? 0 : corpus.count.get();
    for (std::size_t age = 1; age <= std::min(count, kParentsHandedOver); ++age) {
      if (!target_->keeps_without_running(corpus[count - age])) break;
    }
  }

  /// Gives what libFuzzer is to be told of the input.
  int conclude(std::string_view input, bool has_passed) {
    const bool may_be_kept = has_passed && !unguided_;
    if (!guidance_) return may_be_kept ? 0 : kDiscard;
    if (guidance_->add_coverage(has_passed) && may_be_kept && is_new_input_)
      host_.send(Novelty{std::string(input)});
    if (const auto constants = unguided_ ? std::nullopt : guidance_->new_constants())
      target_->learn(*constants);
    return kDiscard;
  }

  /// Whether it would have ended a run that checks nothing, had the harness not caught it.
  static bool is_fatal(const Finding& finding) {
    return is_one_of(finding.kind,
                     {Kind::deadlock, Kind::sync_misuse, Kind::exception, Kind::internal_error});
  }

  /// Saves one input in a hundred, without the lines that were skipped.
  void sample() const {
    const std::uint64_t number = host_.status.programs.get();
    if (number % 100 != 0) return;
    const std::string path = fmt::format("{}/{}.strain", sample_folder_, number);
    if (std::ofstream(path) << host_.status.input.get() << std::flush) return;
    fmt::print(stderr, "cannot write {}\n", printable(path));
    leave(2);
  }

  static Finding completed(Finding finding, std::string_view input) {
    if (finding.input.empty()) finding.input = input;
    if (finding.cost == 0) finding.cost = static_cast<long>(input.size());
    return finding;
  }

  void print(const Finding& finding) const {
    const TargetInfo info = target_->info();
    fmt::print(stderr, "\n{}\n", render(finding, info.engine + " " + info.version, ""));
  }

  void report(const Finding& finding) {
    if (!supervised_) {
      print(finding);
      // ClusterFuzz tells crashes apart by this line, since they all have one stack.
      fmt::print(stderr, "ASSERTION FAILED: {}\n", printable(finding.title()));
      std::abort();
    }
    // The first goes out as it is, in case the engine dies while it is shrunk. A bug that keeps
    // coming back is sent less and less often.
    std::uint64_t& times = seen_[Random::hash(finding.group_title()) + target_->variety(finding)];
    if (!std::has_single_bit(++times)) return;
    if (times == 1) host_.send(finding);
    const Finding smaller = target_->shrink(finding);
    if (times > 1 || smaller.input != finding.input) host_.send(smaller);
  }

  [[noreturn]] void describe() const {
    TargetInfo info = target_->info();
    info.sanitizer = own_sanitizer();
    // TSan runs signal handlers in its own way.
    if (cover_ && __tsan_init == nullptr) info.libraries = engine_libraries(*cover_, library_);
    write_all(supervised_ ? kMessageDescriptor : STDOUT_FILENO, encode(info));
    leave(0);
  }

  [[noreturn]] void conform(int first) {
    host_.status.heartbeat.add();
    host_.status.running.set(1);
    target_->conform(first);
    host_.send(Done());
    leave(0);
  }

  /// Gives the exit status.
  int replay(const std::string& path, std::optional<Request> probe = {}) {
    const std::string input = read_input(path);
    host_.status.work.set(0);
    host_.status.heartbeat.add();
    host_.status.running.set(1);
    try {
      std::optional<Finding> finding =
          probe ? target_->probe(*probe, input) : target_->replay(input);
      finding =
          choose_finding(std::move(finding), take_undefined_behaviour(), host_.status.wanted.get());
      if (finding) supervised_ ? host_.send(*finding) : print(*finding);
      host_.send(Done());
      return finding ? 1 : 0;
    } catch (const ProgramError& error) {
      host_.send(Rejection{error.line(), error.column(), error.what()});
      host_.send(Done());
      fmt::print(stderr, "{}\n", printable(error.in_file(path)));
      return 2;
    }
  }

  [[noreturn]] void replay_and_leave(const std::string& path) {
    const int status = replay(path);
    // A full exit, so that a leak is reported.
    if (status == 0 && __asan_init != nullptr) std::exit(0);
    leave(status);
  }

  [[noreturn]] void write_reproducer() const {
    std::string line;
    std::getline(std::ifstream(std::string(kInputPath)), line);
    try {
      const auto request = std::get<ExportRequest>(decode(line));
      host_.send(Reproducer{target_->reproducer(request, own_sanitizer())});
    } catch (const std::exception& error) {
      host_.send(Reproducer{{}, error.what()});
    }
    leave(0);
  }

  void serve() {
    Request request{};
    while (read(STDIN_FILENO, &request, 1) == 1 && request != Request::leave) {
      if (request == Request::fuzz) return;
      if (request == Request::write_reproducer) write_reproducer();
      host_.wants_tensors = request == Request::run_with_tensors;
      if (request == Request::run_and_leave) replay_and_leave(std::string(kInputPath));
      if (request != Request::run && request != Request::run_with_tensors) {
        report_faults();
        leave(replay(std::string(kInputPath), request));
      }
      replay(std::string(kInputPath));
    }
    leave(0);
  }

  bool supervised_;
  bool starts_children_ = false;
  bool is_child_ = false;
  Loaded loaded_;
  bool crashes_only_ = false;
  bool unguided_ = false;
  std::string sample_folder_;
  std::string library_;
  std::optional<std::string> cover_;
  std::optional<Guidance> guidance_;
  /// Every fork has the same seeds from libFuzzer, and this makes them differ.
  std::uint64_t first_beat_ = 0;
  std::uint64_t inputs_ = 0;
  /// The running input has been generated, and is not from the corpus.
  bool is_new_input_ = false;
  Host host_;
  std::unique_ptr<Target> target_;
  std::map<std::uint64_t, std::uint64_t> seen_;
};

// It is never destroyed: libFuzzer exits from other threads and from signal handlers.
Worker* worker = nullptr;

/// A user's own flags come later, and so win. The entropic schedule weighs the whole corpus again
/// for each new feature, and an edge's hit counts keep inputs that differ in their sizes alone.
void put_defaults_first(int& count, char**& arguments) {
  static std::array<std::string, 2> defaults = {"-entropic=0", "-use_counters=0"};
  static std::vector<char*>& all = *new std::vector(arguments, arguments + count + 1);
  for (std::string& flag : defaults) all.insert(all.begin() + 1, flag.data());
  count += std::ssize(defaults);
  arguments = all.data();
}

std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  or_leave([&] {
    worker = new Worker(std::span(*arguments, *count).subspan(1));
    put_defaults_first(*count, *arguments);
  });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return worker->run(text_of(data, size));
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  return worker->next_input(text_of(data, size), std::nullopt, {data, max_size}, seed);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second,
                                                 std::size_t second_size, std::uint8_t* data,
                                                 std::size_t max_size, unsigned seed) {
  return worker->next_input(text_of(first, first_size), text_of(second, second_size),
                            {data, max_size}, seed);
}

}  // namespace strain::fuzz
