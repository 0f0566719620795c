#pragma once

// A log as people paste it, read a line at a time so that its size does not matter.

#include <functional>
#include <string>
#include <string_view>

namespace strain::fuzz::explaining {

/// Takes a line's number, as an editor counts it, and its text.
using LineSink = std::function<void(long number, std::string_view line)>;

/// Reads the file, or standard input for "-". The lines have no colour codes and no control
/// characters. A carriage return ends a line too, and a very long line comes in pieces: those
/// share a number. Throws std::runtime_error, naming the cause, if the log cannot be read.
void read_log(const std::string& path, const LineSink& sink);

/// How much of `line` begins as `other` does, whatever their numbers are. That takes in a
/// timestamp, or the name of a job or a rank, with no list of their forms.
std::size_t shared_prefix(std::string_view line, std::string_view other);

}  // namespace strain::fuzz::explaining
