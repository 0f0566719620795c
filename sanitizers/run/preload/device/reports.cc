#include "sanitizers/run/preload/device/reports.h"

#include <cstdio>

#include "sanitizers/run/preload/device/tail_call.h"
#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/message.h"

namespace strain::preload::device {
namespace {

/// "512 B" or "1.5 MiB", to three digits. The exact figures get a line of their own.
class Amount {
 public:
  explicit Amount(Size bytes) {
    constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    auto value = static_cast<double>(bytes);
    Size unit = 0;
    for (Size left = bytes; left >= 1024; left /= 1024, ++unit) value /= 1024;
    std::snprintf(text_, sizeof text_, "%.*g %s", value < 999.5 ? 3 : 4, value, kUnits[unit]);
  }
  const char* text() const { return text_; }

 private:
  char text_[24];
};

/// "a 20 MiB allocation of pinned host memory".
class Described {
 public:
  explicit Described(const Block& block) {
    constexpr std::array kKinds = {"", " of managed memory", " of pinned host memory",
                                   " from a pool"};
    const Amount size(block.size);
    const char* digits = size.text();
    const bool is_an =
        digits[0] == '8' || ((starts_with(digits, "11") || starts_with(digits, "18")) &&
                             (digits[2] < '0' || digits[2] > '9'));
    std::snprintf(text_, sizeof text_, "%s %s allocation%s", is_an ? "an" : "a", digits,
                  kKinds[static_cast<Size>(block.memory)]);
  }
  const char* text() const { return text_; }

 private:
  char text_[80];
};

/// "1 MiB into", to go before an allocation.
class Offset {
 public:
  explicit Offset(Size offset) {
    std::snprintf(text_, sizeof text_, offset == 0 ? "at the base of" : "%s into",
                  Amount(offset).text());
  }
  const char* text() const { return text_; }

 private:
  char text_[40];
};

/// A fault in a loop would otherwise cost a message each time.
bool is_news(const Event& call, const Block* block, Size variant) {
  static constinit std::array<std::atomic<std::uint64_t>, 1024> told = {};
  std::uint64_t key = variant;
  for (const Stack* stack : {call.stack, block == nullptr ? nullptr : block->allocated.stack,
                             block == nullptr ? nullptr : block->freed.stack}) {
    key = mix(key, stack == nullptr ? 0 : stack->hash);
  }
  return told[key % told.size()].exchange(key) != key;
}

void send(Report& report, const char* done, const Event& call, const Block* block) {
  const auto add = [&](const char* what, const Event& event) {
    report.stack(stack_of(event), "%s by %s in thread %u", what, event.function, event.thread);
  };
  add(done, call);
  if (block != nullptr && block->is_freed()) add("freed", block->freed);
  if (block != nullptr) add("allocated", block->allocated);
  report.send();
}

Size offset_of(const Copy::End& end, const Block& block) {
  return end.range.pointer - block.base + end.range.offset;
}

void add_bytes(Report& report, const Copy::End& end, const Block& block) {
  report.detail("bytes", "%zu at offset %zu, in %zu at %#zx", end.range.size, offset_of(end, block),
                block.size, block.base);
}

bool is_set(const Event& use) { return starts_with(use.function, "cudaMemset"); }

}  // namespace

void report_use_after_free(const Event& use, const Copy::End& end, const Block& block) {
  if (!is_news(use, &block, end.is_written ? 1 : 2)) return;
  Report report(
      Checker::device, "use-after-free",
      end.is_written ? "{1} writes to memory that {2} freed" : "{1} reads memory that {2} freed");
  report.detail("what", "this %s %s %s, starting %s %s, which was freed by {freer}",
                is_set(use) ? "set" : "copy", end.is_written ? "writes" : "reads",
                Amount(end.range.size).text(), Offset(offset_of(end, block)).text(),
                Described(block).text());
  add_bytes(report, end, block);
  if (starts_with(block.freed.function, "cudaFreeAsync"))
    report.detail("cause", "work that is queued after cudaFreeAsync may not use the memory");
  send(report, end.is_written ? "written" : "read", use, &block);
}

void report_overrun(const Event& use, const Copy::End& end, const Block& block) {
  if (!is_news(use, &block, end.is_written ? 3 : 4)) return;
  const Size offset = offset_of(end, block);
  Report report(Checker::device, "overrun",
                end.is_written ? "{1} writes past the end of what {2} allocated"
                               : "{1} reads past the end of what {2} allocated");
  report.detail("what", "this %s %s %s, starting %s %s, and ends %s past it",
                is_set(use) ? "set" : "copy", end.is_written ? "writes" : "reads",
                Amount(end.range.size).text(), Offset(offset).text(), Described(block).text(),
                Amount(end.range.size - block.size + offset).text());
  add_bytes(report, end, block);
  send(report, end.is_written ? "written" : "read", use, &block);
}

void report_double_free(const Event& free, Address address, const Block& block) {
  if (!is_news(free, &block, 5)) return;
  Report report(Checker::device, "double-free", "{1} frees memory that {2} has already freed");
  report.detail("what", "the pointer is %s %s, which was freed by {freer}",
                Offset(address - block.base).text(), Described(block).text());
  send(report, "freed again", free, &block);
}

void report_interior_free(const Event& free, Address address, const Block& block) {
  if (!is_news(free, &block, 6)) return;
  Report report(Checker::device, "interior-free",
                "{1} frees a pointer into the middle of what {2} allocated");
  report
      .detail("what", "the runtime rejected a free by {freer}: it points %s %s",
              Offset(address - block.base).text(), Described(block).text())
      .detail("bytes", "offset %zu, in %zu at %#zx", address - block.base, block.size, block.base)
      .detail("danger",
              "nothing was freed this time. Where the pointer is an allocation's first byte, the "
              "same call frees all of it");
  send(report, "freed", free, &block);
}

void report_wrong_function(const Event& free, const Block& block) {
  if (!is_news(free, &block, 7)) return;
  Report report(Checker::device, "mismatched-free",
                "{1} uses the wrong function to free what {2} allocated");
  report.detail("what", "the runtime rejected %s of %s", free.function, Described(block).text())
      .detail("fix", "call %s", block.memory == Memory::pinned ? "cudaFreeHost" : "cudaFree");
  send(report, "freed", free, &block);
}

void report_unknown_free(const Event& free, Address address, bool is_known) {
  if (!is_news(free, nullptr, 8)) return;
  Report report(Checker::device, "invalid-free",
                "{1} frees a pointer that no allocation of the runtime returned");
  report.detail("what", "the runtime rejected a free of %#zx, which is %s", address,
                is_known ? "in CUDA memory that was allocated some other way"
                         : "not in any memory that CUDA knows");
  send(report, "freed", free, nullptr);
}

}  // namespace strain::preload::device
