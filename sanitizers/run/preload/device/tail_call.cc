#include "sanitizers/run/preload/device/tail_call.h"

#include <algorithm>
#include <new>

#include "sanitizers/run/preload/device/runtime.h"
#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

#if defined(__x86_64__)

constexpr Size kLongestFunction = 512;

/// The bytes of code at an address, or zeros where there are none.
template <Size kSize>
struct Bytes {
  explicit Bytes(Address first) : start(first) { try_read(start, at.data(), kSize); }

  /// Where an instruction leads whose last four bytes, a displacement, are at this index.
  Address target(Size index) const {
    std::uint32_t displacement = 0;
    for (Size i = 4; i-- > 0;) displacement = (displacement << 8) | at[index + i];
    return start + index + 4 + static_cast<std::int32_t>(displacement);
  }

  Address start;
  std::array<unsigned char, kSize> at = {};
};

Address word_at(Address address) {
  Address word = 0;
  try_read(address, &word, sizeof word);
  return word;
}

/// The function that a stub of the PLT jumps to, or the address itself if it is no stub.
Address past_stub(Address address) {
  const Bytes<12> code(address);
  Size index = code.at[0] == 0xf3 && code.at[3] == 0xfa ? 4 : 0;  // endbr64
  if (code.at[index] == 0xf2) ++index;                            // bnd
  return code.at[index] == 0xff && code.at[index + 1] == 0x25 ? word_at(code.target(index + 2))
                                                              : address;
}

/// The address after the jump to `entry` in the function that the call before `frame` called. Zero
/// if that call went to `entry` itself, or its target is not written in it.
Address jump_before(Address frame, Address entry) {
  const Bytes<6> call(frame - 6);
  const bool is_through_table = call.at[0] == 0xff && call.at[1] == 0x15;
  if (call.at[1] != 0xe8 && !is_through_table) return 0;
  const Address callee = past_stub(is_through_table ? word_at(call.target(2)) : call.target(2));
  if (callee == entry || locate_call(callee + 1).path == nullptr) return 0;

  const Bytes<kLongestFunction> code(callee);
  for (Size index = 0; index + 6 <= kLongestFunction; ++index) {
    const unsigned char first = code.at[index];
    const unsigned char second = code.at[index + 1];
    const bool is_conditional = first == 0x0f && (second & 0xf0) == 0x80;
    if (first == 0xe9 && past_stub(code.target(index + 1)) == entry) return callee + index + 5;
    if (is_conditional && past_stub(code.target(index + 2)) == entry) return callee + index + 6;
    if (first == 0xff && second == 0x25 && word_at(code.target(index + 2)) == entry)
      return callee + index + 6;
  }
  return 0;
}

#else

Address jump_before(Address /*frame*/, Address /*entry*/) { return 0; }

#endif

}  // namespace

const Stack* stack_of(const Event& event) {
  if (event.stack == nullptr || event.entry == nullptr) return event.stack;
  const std::span<const Address> frames = event.stack->frames;
  const auto caller =
      std::ranges::find_if(frames, [](Address frame) { return !locate_call(frame).is_own; });
  const Address jump =
      caller == frames.end() ? 0 : jump_before(*caller, reinterpret_cast<Address>(event.entry));
  void* memory = jump == 0 ? nullptr : allocate(sizeof(Stack) + frames.size_bytes() + sizeof jump);
  if (memory == nullptr) return event.stack;
  auto* copy = reinterpret_cast<Address*>(static_cast<Stack*>(memory) + 1);
  copy[0] = jump;
  const Address* end = std::copy(caller, frames.end(), copy + 1);
  return new (memory) Stack{nullptr, event.stack->hash, {copy, end}};
}

}  // namespace strain::preload::device
