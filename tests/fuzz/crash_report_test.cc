#include "fuzz/finding/crash_report.h"

#include <gtest/gtest.h>

#include "fuzz/finding/finding.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

std::string read(std::string_view log) {
  const CrashReport report = read_crash_report(log);
  return joined(std::vector{report.error, report.signal, report.message, report.function,
                            joined(report.frames, "; ")},
                " | ");
}

TEST(CrashReport, ReadsASan) {
  EXPECT_EQ(read(R"(#12	NEW    cov: 40 ft: 52 corp: 3/90b
=================================================================
==71==ERROR: AddressSanitizer: heap-use-after-free on address 0x502000000010 at pc 0x55d1 bp 0x7ffc sp 0x7ff8
READ of size 4 at 0x502000000010 thread T0
    #0 0x55d1 in __asan_memcpy (/w/fuzzer+0xd5c1) (BuildId: 3f2a)
    #1 0x55d2 in void toy::(anonymous namespace)::copy<float, 4>(float*, long) /w/src/copy.cc:12:3
    #2 0x55d3 in toy::Tensor::clone() const /w/src/tensor.cc:80:10
    #3 0x55d4 in strain::fuzz::Engine::apply(strain::fuzz::Line const&) /w/fuzz/engine.cc:30:5

freed by thread T0 here:
    #0 0x55e1 in free (/w/fuzzer+0xd7a6)

SUMMARY: AddressSanitizer: heap-use-after-free (/w/fuzzer+0xd5c1) (BuildId: 3f2a) in __asan_memcpy
)"),
            "heap-use-after-free |  | heap-use-after-free on address 0x502000000010 | toy::copy | "
            "toy::copy at copy.cc:12:3; toy::Tensor::clone at tensor.cc:80:10");
}

TEST(CrashReport, ReadsUBSan) {
  EXPECT_EQ(
      read(
          R"(/w/src/add.cc:9:14: runtime error: signed integer overflow: 2147483647 + 1 cannot be represented in type 'int'
    #0 0x5601 in add(int, int) /w/src/add.cc:9:14

SUMMARY: UndefinedBehaviorSanitizer: signed-integer-overflow /w/src/add.cc:9:14
)"),
      "signed-integer-overflow |  | signed integer overflow: 2147483647 + 1 cannot be represented "
      "in type 'int' | add | add at add.cc:9:14");
}

TEST(CrashReport, ReadsTSan) {
  EXPECT_EQ(read(R"(==================
WARNING: ThreadSanitizer: data race (pid=71)
  Write of size 4 at 0x7204 by thread T1:
    #0 toy::Pool::run(int) /w/src/pool.cc:41:9 (fuzzer+0xe3b1) (BuildId: 3f2a)
    #1 <null> <null> (libstdc++.so.6+0xd44a2) (BuildId: 289e)

SUMMARY: ThreadSanitizer: data race /w/src/pool.cc:41:9 in toy::Pool::run(int)
)"),
            "data race |  | data race | toy::Pool::run | toy::Pool::run at pool.cc:41:9");
}

TEST(CrashReport, ReadsAFrameOutsideEveryModule) {
  EXPECT_EQ(
      read_crash_report(R"(==71==ERROR: UndefinedBehaviorSanitizer: SEGV on unknown address 0x7f
    #0 0x7f10  (<unknown module>)
)")
          .frames,
      std::vector<std::string>{"generated code"});
}

TEST(CrashReport, ReadsALeak) {
  EXPECT_EQ(read(R"(==71==ERROR: LeakSanitizer: detected memory leaks

Direct leak of 40 byte(s) in 1 object(s) allocated from:
    #0 0x55d1 in operator new(unsigned long) (/w/fuzzer+0x10e2)
    #1 0x55d2 in toy::record() /w/src/tape.cc:7:3

SUMMARY: AddressSanitizer: 40 byte(s) leaked in 1 allocation(s).
)"),
            "memory leak |  | detected memory leaks | toy::record | toy::record at tape.cc:7:3");
}

std::string stacks(std::string_view log) {
  const CrashReport report = read_crash_report(log);
  std::string text = report.memory;
  for (const CrashStack& stack : report.stacks)
    text += " | " + stack.label + ": " + joined(stack.frames, "; ");
  return text;
}

TEST(CrashReport, KeepsWhereMemoryWasFreedAndAllocated) {
  EXPECT_EQ(
      stacks(R"(==71==ERROR: AddressSanitizer: heap-use-after-free on address 0x5014 at pc 0x55d1
READ of size 4 at 0x5014 thread T1
    #0 0x55d1 in toy::Job::operator()() const /w/job.cc:9:3

0x5014 is located 4 bytes inside of 40-byte region [0x5010,0x5038)
freed by thread T0 here:
    #0 0x55e1 in operator delete(void*) (/w/toy+0xd7a6)
    #1 0x55e2 in toy::Job::~Job() /w/job.cc:20:1

previously allocated by thread T0 here:
    #0 0x55f1 in toy::operator<<(toy::Pool&, int) /w/job.cc:4:7

Thread T1 created by T0 here:
    #0 0x5601 in main /w/main.cc:5:3
)"),
      "4 bytes inside of 40-byte region | READ of size 4 by thread T1: toy::Job::operator() at "
      "job.cc:9:3 | freed by thread T0: toy::Job::~Job at job.cc:20:1 | previously allocated "
      "by thread T0: toy::operator<< at job.cc:4:7");
}

TEST(CrashReport, KeepsBothSidesOfOneRace) {
  EXPECT_EQ(stacks(R"(WARNING: ThreadSanitizer: data race (pid=71)
  Write of size 4 at 0x7204 by thread T1:
    #0 add() /w/sum.cc:4:9 (toy+0xe3b1)

  Previous read of size 4 at 0x7204 by main thread:
    #0 main /w/sum.cc:12:3 (toy+0xe4c2)

  Location is global 'total' of size 4 at 0x7204 (toy+0x1204)

SUMMARY: ThreadSanitizer: data race /w/sum.cc:4:9 in add()
WARNING: ThreadSanitizer: data race (pid=71)
  Write of size 4 at 0x7304 by thread T1:
    #0 other() /w/sum.cc:8:9 (toy+0xe3f1)
)"),
            "global 'total' of size 4 | Write of size 4 by thread T1: add at sum.cc:4:9 | Previous "
            "read of size 4 by main thread: main at sum.cc:12:3");
}

TEST(CrashReport, TakesAPanicOfGoForNoReportOfUBSan) {
  EXPECT_FALSE(starts_sanitizer_report("panic: runtime error: index out of range [3]"));
  EXPECT_TRUE(starts_sanitizer_report("12:00:01 a.cc:3:9: runtime error: division by zero"));
}

TEST(CrashReport, TakesACaughtSignalForNoSanitizerError) {
  EXPECT_EQ(read(R"(UndefinedBehaviorSanitizer:DEADLYSIGNAL
==71==ERROR: UndefinedBehaviorSanitizer: FPE on unknown address 0x7f3a (pc 0x7f3a bp 0x7ffc sp 0x7ff8 T71)
    #0 0x7f3a  (/lib/libtoy.so.1+0x4e26) (BuildId: 77aa)
    #1 0x7f3b in toy::for_each(long) (/lib/libtoy.so.1+0xdabf) (BuildId: 77aa)

SUMMARY: UndefinedBehaviorSanitizer: FPE (/lib/libtoy.so.1+0x4e26) (BuildId: 77aa)
)"),
            " | SIGFPE | FPE on unknown address 0x7f3a | toy::for_each | libtoy.so.1+0x4e26; "
            "toy::for_each at libtoy.so.1+0xdabf");
}

TEST(CrashReport, KeepsTheLastWordsBeforeAnAbort) {
  EXPECT_EQ(read("fuzzer: /w/src/view.cc:5: void view(int): Assertion `n > 0' failed.\n"),
            " |  | Assertion `n > 0' failed. |  | ");
  EXPECT_EQ(read("terminate called after throwing an instance of 'std::out_of_range'\n  what():  "
                 "map::at\n"),
            " |  | map::at |  | ");
  EXPECT_EQ(read("a warning about an earlier input\n#12\tNEW    cov: 40\n"), " |  |  |  | ");
  EXPECT_EQ(read(""), " |  |  |  | ");
}

TEST(Title, LeavesOutWhatVariesBetweenOccurrences) {
  EXPECT_EQ(constant_part("size [2, 3] of 'x' is not -12 at /w/src/a.cc, f32 at 0x7ffc\nmore"),
            "size [] of '' is not N at a.cc, f32 at N");
}

}  // namespace
}  // namespace strain::fuzz
