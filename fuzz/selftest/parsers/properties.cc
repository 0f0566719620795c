#include "fuzz/selftest/parsers/properties.h"

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "fuzz/finding/crash_report.h"
#include "fuzz/finding/messages.h"
#include "fuzz/ops/check.h"
#include "fuzz/output/json.h"
#include "fuzz/output/known_list.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/selftest/script/grammar.h"
#include "repro/runner/cases.h"
#include "sanitizers/explore/token.h"
#include "strain/nn/safetensors.h"

namespace strain::fuzz {
namespace {

void require(bool condition, const char* promise) {
  if (!condition) throw BrokenPromise(promise);
}

/// Empty if `parse` refuses its input with a `Refusal`.
template <class Refusal, class Parse>
auto accepted(const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0', "a refusal names no cause");
    return std::nullopt;
  }
}

void check_program(std::string_view text) {
  const auto program = accepted<ProgramError>([&] { return parse_program(text); });
  if (!program) return;
  const std::string printed = print_program(*program);
  require(print_program(parse_program(printed)) == printed, "what is printed reads back otherwise");
  const std::string from_windows = "\xEF\xBB\xBF" + joined(split(printed, '\n'), "\r\n");
  require(print_program(parse_program(from_windows)) == printed, "a BOM and CRLF read otherwise");
  accepted<ProgramError>([&] { return load_program(text); });
}

void check_script(std::string_view text) {
  static const Grammar grammar = {
      {.name = "make",
       .makes = "thing",
       .fields = {integer_field("size", 1, 0, 9), word_field("device", {"cpu", "simulated"})},
       .most = 3},
      {.name = "copy", .takes = {"thing", "thing"}, .fields = {flag_field("async")}},
      {.name = "drop", .takes = {"thing"}, .consumes = true}};
  const auto script = accepted<ProgramError>([&] { return load_script(text, grammar); });
  if (!script) return;
  const std::string printed = print_program(with_usual_fields(*script, grammar));
  require(print_program(load_script(printed, grammar)) == printed,
          "what is printed reads back otherwise");
}

void check_text(std::string_view bytes) {
  const std::string text = plain_text(bytes);
  // A unit of UTF-16, or half of one, takes at most three bytes of UTF-8.
  require(text.size() <= (bytes.size() + 1) / 2 * 3 && text.find('\r') == std::string::npos,
          "the text grew too much, or kept a carriage return");
}

void check_token(std::string_view text) {
  const auto token = accepted<ValueError>([&] { return explore::parse_token(text); });
  require(!token || explore::parse_token(explore::format_token(*token)) == *token,
          "what is printed reads back otherwise");
}

/// The bytes after the header of a well-formed file.
std::size_t data_size(std::span<const std::byte> file) {
  std::uint64_t header = 0;
  std::memcpy(&header, file.data(), sizeof header);
  return file.size() - sizeof header - header;
}

/// A tensor can be used, or else it is opaque and refuses to be.
void check_usable(const nn::Parameters& tensors) {
  for (const nn::Parameter& each : tensors) {
    const bool is_usable =
        accepted<Error>([&] { return tensors.at(each.name).numel(); }).has_value();
    require(is_usable == (each.tensor.opaque() == nullptr),
            "a tensor is neither usable nor opaque");
  }
}

void check_safetensors(std::string_view bytes) {
  const auto contents =
      accepted<FileError>([&] { return nn::parse_safetensors(std::as_bytes(std::span(bytes))); });
  if (!contents) return;
  check_usable(contents->tensors);
  const std::vector<std::byte> written = nn::to_safetensors(contents->tensors, contents->metadata);
  const nn::Safetensors again = nn::parse_safetensors(written);
  require(nn::to_safetensors(again.tensors, again.metadata) == written &&
              to_string(again.tensors) == to_string(contents->tensors),
          "what is written reads back otherwise");
  require(data_size(written) == data_size(std::as_bytes(std::span(bytes))),
          "some of a file's elements are lost");
}

/// The first line is the header and the rest is the data, so the header's length is always right.
void check_safetensors_header(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n'));
  const std::uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.append(header).append(text.substr(std::min(text.size(), header.size() + 1)));
  // With no spare room behind the file, ASan sees a read past its end.
  const std::vector<char> exact(file.begin(), file.end());
  check_safetensors({exact.data(), exact.size()});
}

void check_message(std::string_view line) {
  const auto message = accepted<std::exception>([&] { return decode(line); });
  if (!message) return;
  const std::string encoded = encode(*message);
  require(encoded.find('\n') + 1 == encoded.size(), "a message is not one line");
  require(encode(decode(encoded)) == encoded, "what is written reads back otherwise");
}

void check_report(std::string_view log) {
  const CrashReport report = read_crash_report(log);
  require(report.error.empty() || report.signal.empty(), "a report is both an error and a signal");
  require(printable(constant_part(report.message)).find('\n') == std::string::npos,
          "a title has more than one line");
}

void check_summary(std::string_view text) {
  finding_from(text);
  try {
    summary_from(text);
  } catch (const LaterFormat&) {
    return;
  }
}

void check_known(std::string_view text) {
  const auto entries = accepted<ProgramError>([&] { return parse_known(text, true); });
  for (const KnownEntry& entry : entries.value_or(std::vector<KnownEntry>())) {
    require(!entry.title.empty(), "an entry has no title");
    if (!entry.input.empty()) load_program(entry.input);
  }
}

void check_case(std::string_view text) {
  const auto parsed = accepted<std::runtime_error>([&] { return parse_case(text); });
  require(!parsed || !parsed->checks.empty(), "a case has no check");
}

std::vector<std::string> program_samples() {
  return {R"(strain 1
# A comment.
x = tensor dtype=f32 shape=[2,3] values=[1,-0.0,nan,inf,1e-3,0x1p120] requires_grad=true
w = tensor dtype=f32 shape=[3,5] strides=[1,4] offset=1 fill=ints seed=7
y = matmul x w
top, index = topk y k=2 dim=1
s = sum top dim=[0,1] keepdim=false
backward s
g = grad x
)",
          R"(strain 1
a = tensor dtype=i64 shape=[4] value=9223372036854775807
b = as_strided a shape=[2,2] stride=[1,1] storage_offset=0
c = expand b shape=[3,-1,2]
div a a rounding_mode=floor out=a  # in place
drop b
)"};
}

std::vector<std::string> message_samples() {
  const Finding finding{Kind::crash, "crash with SIGILL", "add",  "f32", 2,
                        "add a b",   {{"got", "1"}},      "\xFF", 9};
  return {encode(TargetInfo{"programs", "native", "0.1.0", {"add"}, "none"}),
          encode(finding),
          encode(Suspect{finding}),
          encode(LineNote{2, "add a b", "refused", "why"}),
          encode(Rejection{1, 2, "cause"}),
          encode(Done())};
}

std::vector<std::string> report_samples() {
  return {R"(==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x60 at pc 0x55 bp 0x7f
    #0 0x55d0 in __asan_memcpy (/bin/x+0x4f) (BuildId: ab)
    #1 0x55d0 in void ns::(anonymous namespace)::f<int>(long) const /src/f.cc:12:3

SUMMARY: AddressSanitizer: heap-use-after-free /src/f.cc:12:3 in f
)",
          R"(WARNING: ThreadSanitizer: data race (pid=7)
    #0 operator new(unsigned long) <null> (x+0x4f)
    #1 strain::fuzz::g() pool.cc:12:3 (x+0x4f)
SUMMARY: ThreadSanitizer: data race pool.cc:12 in g
)",
          R"(f.cc:3:5: runtime error: signed integer overflow: 1 + 2 in type 'int'
SUMMARY: UndefinedBehaviorSanitizer: SEGV f.cc:3:5
)",
          R"(#12 NEW cov: 3
x: a.cc:3: int main(): Assertion `a[0] == -1' failed.
  what():  out of range
==7==ERROR: LeakSanitizer: detected memory leaks
SUMMARY: AddressSanitizer: 4 byte(s) leaked in 1 allocation(s).
)"};
}

}  // namespace

const std::vector<Parser>& parsers() {
  using namespace std::string_literals;
  static const std::vector<Parser> all = {
      {"program", check_program, program_samples()},
      {"script",
       check_script,
       {"strain 1\na = make size=3 device=cpu\nb = make\ncopy a b async=true\ndrop a\n"}},
      {"text", check_text, {"\xFF\xFEz\0\r\0\n\0\xA0\0"s, "\xEF\xBB\xBFz\xC2\xA0z\r\nz\r"}},
      {"token",
       check_token,
       {explore::format_token({}), explore::format_token({{{0, 3, 1}, {27, 512, 0}}})}},
      {"safetensors",
       check_safetensors,
       {"\2\0\0\0\0\0\0\0{}"s,
        "\x35\0\0\0\0\0\0\0"s + R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}xy)"}},
      {"safetensors-header",
       check_safetensors_header,
       {R"({"__metadata__":{"k":"\u00e9"},"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
        R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[8,9]}})"
        "\n123456789",
        R"({"q":{"dtype":"F6_E2M3","shape":[2,2],"data_offsets":[2,5],"by":{"n":[1,null]}},)"
        R"("i":{"dtype":"I8","shape":[2],"data_offsets":[0,2]}})"
        "\n12345",
        R"({"__metadata__":null,"e":{"dtype":"BF16","shape":[0,4611686018427387],)"
        R"("data_offsets":[0,0]}})"}},
      {"message", check_message, message_samples()},
      {"sanitizer-report", check_report, report_samples()},
      {"summary", check_summary, {R"({"format":1,"engine":"native","target":"programs"})"}},
      {"known",
       check_known,
       {"strain-known 1\n# Why.\nneg: wrong value\n  a = tensor shape=[1] value=1\n  neg a\nabs: "
        "hang\n"}},
      {"case",
       check_case,
       {R"({"format":1,"checks":[{"patch":"a.patch","sanitizer":"none","scenario":"s",)"
        R"("symptoms":["x"],"hardened":["y"],"refused":true,"neighbours":["n"]}],)"
        R"("programs":[{"file":"a.strain","engines":{"native":["z"]}}]})"}},
  };
  return all;
}

}  // namespace strain::fuzz
