#include <atomic>
#include <latch>
#include <thread>

#include "fuzz/generator/generator.h"
#include "fuzz/program/printer.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kTwo =
    "a = tensor shape=[2] values=[1,2]\nb = tensor shape=[2] values=[3,4]\n"
    "w = tensor shape=[2] values=[0.1,0.7] requires_grad=true\n";
const std::string kNegations = kTwo + "x = neg a thread=1\ny = neg b thread=2\n";

bool is_on_main_thread(std::thread::id main) { return std::this_thread::get_id() == main; }

/// Two calls on other threads meet, and both give what the one for `a` made.
Tampered::Apply sharing_a_result(const std::function<bool()>& is_faulty) {
  struct Shared {
    std::latch made{2};
    Handles results;
  };
  return [=, main = std::this_thread::get_id(), shared = std::make_shared<Shared>()](
             Adapter& native, const Call& call) {
    Handles results = native.apply(call);
    if (!is_faulty() || is_on_main_thread(main)) return results;
    if (to_vector<float>(call.operand<Native>(0))[0] == 1) shared->results = results;
    shared->made.arrive_and_wait();
    return shared->results;
  };
}

TEST(Concurrent, ReadsAndPrintsAThread) {
  EXPECT_THAT(print_program(program_of(kTwo + "NEG a Thread = 8 out=b\n")),
              HasSubstr("neg a out=b thread=8\n"));
}

TEST(Concurrent, RefusesAProgramThatRaces) {
  for (const auto& [lines, cause] : std::map<std::string, std::string>{
           {"neg a thread=0", "from 1 to 8"},
           {"neg a thread=1 thread=2", "twice"},
           {"c = tensor shape=[0] thread=1", "tensor takes no thread="},
           {"x = neg a thread=1\nneg x thread=2", "may not have made"},
           {"x = neg a thread=1\nx = neg b thread=2", "a new name"},
           {"neg a thread=1\nb = tensor shape=[0]", "a new name"},
           {"v = unsqueeze a dim=0\nneg v thread=1\nneg_ a thread=2", "writes a storage"},
           {"neg a out=b thread=1\nneg b thread=2", "writes a storage"},
           {"drop a thread=1", "only what it has made"},
           {"y = sum w\nbackward y thread=1", "retain_graph"},
           {"y = mul w a\nneg_ a thread=1", "autograd follows"}}) {
    const std::string text = kTwo + lines;
    EXPECT_THAT([&] { program_of(text); }, ThrowsMessage<ProgramError>(HasSubstr(cause))) << lines;
  }
}

TEST(Concurrent, PassesACorrectEngine) {
  EXPECT_EQ(outcomes_of(kNegations +
                        "neg_ a\nz = add x y thread=1\nneg_ b thread=2\nclear_cache thread=3\n"),
            "ppppppppp");
  EXPECT_EQ(
      outcomes_of(kTwo +
                  "x = mul w a thread=1\nbackward x a retain_graph=true thread=1\n"
                  "y = exp w thread=2\nbackward y b retain_graph=true thread=2\ndrop y thread=2\n"
                  "set_num_threads n=2 thread=3\ng = grad w\n"),
      "pppppppppp");
}

TEST(Concurrent, CatchesCallsThatShareAResult) {
  EXPECT_EQ(caught(kNegations, sharing_a_result([] { return true; })),
            "wrong-value | neg: wrong value, in concurrent lines");
}

TEST(Concurrent, MakesTheFirstCallOfAnOpOnItsThreads) {
  std::atomic<int> calls = 0;
  EXPECT_THAT(caught(kNegations, sharing_a_result([&] { return ++calls <= 2; })),
              HasSubstr("concurrent lines"));
}

TEST(Concurrent, CatchesALostGradient) {
  struct Forgetful final : Tampered {
    void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
      if (is_on_main_thread(main) || !has_run.exchange(true))
        Tampered::backward(root, cotangent, retain_graph);
    }
    std::thread::id main = std::this_thread::get_id();
    std::atomic<bool> has_run = false;
  } adapter;
  EXPECT_EQ(outcomes_on(adapter,
                        program_of(kTwo + "y = sum w\nbackward y retain_graph=true thread=1\n"
                                          "backward y retain_graph=true thread=2\ng = grad w\n")),
            "grad: wrong value, in concurrent lines");
}

TEST(Concurrent, TakesGradientsInAnyOrder) {
  // In the program's order the small term survives, and on the threads it is added first.
  struct Reordering final : Tampered {
    void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
      const bool is_small = to_vector<float>(std::any_cast<const Native&>(*cotangent))[0] == 1;
      if (!is_on_main_thread(main) && !is_small) has_small.wait(false);
      Tampered::backward(root, cotangent, retain_graph);
      has_small = has_small || is_small;
      has_small.notify_all();
    }
    std::thread::id main = std::this_thread::get_id();
    std::atomic<bool> has_small = false;
  } adapter;
  EXPECT_EQ(
      outcomes_on(
          adapter,
          program_of(
              kTwo +
              "p = tensor shape=[2] value=1073741824\nn = neg p\n"
              "backward w p retain_graph=true thread=1\nbackward w n retain_graph=true thread=1\n"
              "backward w a retain_graph=true thread=2\ng = grad w\n")),
      "ppppppppp");
}

TEST(Concurrent, LeavesAFaultOfOneThreadToTheRunInLockstep) {
  EXPECT_THAT(caught(kNegations, giving("neg", 9)), testing::Not(HasSubstr("concurrent")));
}

TEST(Concurrent, RunsNothingThatTheEngineDoesNotPromise) {
  EXPECT_EQ(under(without(&Contract::calls_concurrently), kNegations), "pppSS");
  EXPECT_EQ(under(without(&Contract::configures_concurrently),
                  kNegations + "set_num_threads n=2 thread=1\n"),
            "pppppS");
  EXPECT_EQ(under(without(&Contract::differentiates_concurrently),
                  kTwo + "backward w a retain_graph=true thread=1\n"),
            "pppS");
}

TEST(Concurrent, GeneratesProgramsThatLoadAndPass) {
  Tampered adapter;
  Vocabulary vocabulary(adapter, {});
  vocabulary.keep_to_concurrent();
  Random random(1);
  std::set<std::string> on_second_thread;
  for (int k = 0; k < 150; ++k) {
    const std::string text = print_program(generate(vocabulary, random));
    const Program program = load_program(text);
    Outcomes outcomes;
    EXPECT_FALSE(judge(program, {}, outcomes)) << text;
    for (const Instruction& line : program) {
      if (line.thread == 2) on_second_thread.insert(line.op);
    }
  }
  EXPECT_GT(on_second_thread.size(), 60);
  EXPECT_THAT(on_second_thread, testing::IsSupersetOf({"backward", "set_num_threads"}));
}

}  // namespace
}  // namespace strain::fuzz
