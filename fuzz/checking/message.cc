#include "fuzz/checking/message.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace strain::fuzz::checking {
namespace {

/// The one list of each message's fields, for both directions.
template <typename Item>
void fields(Item& item, const auto& visit) {
  using Plain = std::remove_const_t<Item>;
  if constexpr (std::is_same_v<Plain, Passed>) {
    visit(item.name, item.use, item.index, item.layout.dtype, item.layout.shape,
          item.layout.strides, item.layout.offset, item.alignment, item.sentinel, item.storage);
  } else if constexpr (std::is_same_v<Plain, Request>) {
    visit(item.tensors, item.sizes, item.choices, item.guards_start, item.is_for_device,
          item.guards_allocations, item.filler, item.is_quiet);
  } else if constexpr (std::is_same_v<Plain, Returned>) {
    visit(item.name, item.dtype, item.shape, item.elements, item.is_gradient);
  } else {
    visit(item.text, item.storages, item.returned);
  }
}

template <typename Item>
void pack(const Item& item, std::string& out) {
  if constexpr (std::is_trivially_copyable_v<Item>) {
    out.append(reinterpret_cast<const char*>(&item), sizeof item);
  } else if constexpr (std::ranges::range<Item>) {
    pack(item.size(), out);
    if constexpr (std::is_trivially_copyable_v<typename Item::value_type>) {
      out.append(reinterpret_cast<const char*>(item.data()), item.size() * sizeof item[0]);
    } else {
      for (const auto& each : item) pack(each, out);
    }
  } else {
    fields(item, [&](const auto&... field) { (pack(field, out), ...); });
  }
}

/// A kernel that corrupts its heap may garble a message.
struct Garbled {};

void take(void* to, std::size_t bytes, std::string_view& in) {
  if (bytes > in.size()) throw Garbled();
  if (bytes > 0) std::memcpy(to, in.data(), bytes);
  in.remove_prefix(bytes);
}

template <typename Item>
void unpack(Item& item, std::string_view& in) {
  if constexpr (std::is_trivially_copyable_v<Item>) {
    take(&item, sizeof item, in);
  } else if constexpr (std::ranges::range<Item>) {
    std::size_t size = 0;
    unpack(size, in);
    if (size > in.size()) throw Garbled();
    item.resize(size);
    if constexpr (std::is_trivially_copyable_v<typename Item::value_type>) {
      take(item.data(), size * sizeof item[0], in);
    } else {
      for (auto& each : item) unpack(each, in);
    }
  } else {
    fields(item, [&](auto&... field) { (unpack(field, in), ...); });
  }
}

bool send_all(int socket, Status status, const auto& message) {
  std::string bytes(sizeof status, '\0');
  pack(message, bytes);
  status.further_bytes = bytes.size() - sizeof status;
  std::memcpy(bytes.data(), &status, sizeof status);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

bool read_all(int socket, void* to, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(read(socket, static_cast<char*>(to) + done, bytes - done));
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

bool receive_all(int socket, Status& status, auto& message) try {
  constexpr std::uint64_t kLongest = std::uint64_t{1} << 32U;
  if (!read_all(socket, &status, sizeof status) || status.further_bytes > kLongest) return false;
  if (status.further_bytes == 0) return true;
  std::string bytes(status.further_bytes, '\0');
  if (!read_all(socket, bytes.data(), bytes.size())) return false;
  std::string_view rest = bytes;
  unpack(message, rest);
  return true;
} catch (const Garbled&) {
  return false;
}

}  // namespace

bool send(int socket, const Request& request) { return send_all(socket, {}, request); }
bool send(int socket, const Reply& reply) { return send_all(socket, reply.status, reply); }
bool receive(int socket, Reply& reply) { return receive_all(socket, reply.status, reply); }

bool receive(int socket, Request& request) {
  Status unused;
  return receive_all(socket, unused, request);
}

}  // namespace strain::fuzz::checking
