#include "assay/properties/worker/messages.h"

#include <algorithm>
#include <type_traits>

namespace assay {
namespace {

// Starts each message. A kernel that has trampled its process could have sent anything.
constexpr uint64_t kMark = 0x0001'7961'7373'61ff;
constexpr uint64_t kLongestList = 1 << 24;

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  explicit Writer(const Channel& channel) : channel_(channel) { put(kMark); }

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

 private:
  void put(Plain auto value) { channel_.write(std::as_bytes(std::span(&value, 1))); }
  void put(const std::string& text) {
    put(text.size());
    channel_.write(std::as_bytes(std::span(text)));
  }
  template <class Item>
  void put(const std::vector<Item>& items) {
    put(items.size());
    for (const Item& item : items) put(item);
  }
  template <class Item>
  void put(const std::map<std::string, Item>& items) {
    put(items.size());
    for (const auto& [name, item] : items) (*this)(name, item);
  }
  void put(const Value& value) {
    put(value.index());
    std::visit([&](const auto& held) { put(held); }, value);
  }
  void put(const Settings& settings) { put(Settings::Map(settings.begin(), settings.end())); }
  void put(const Tensor& tensor) {
    (*this)(tensor.dtype(), tensor.shape());
    channel_.write(tensor.bytes());
  }
  void put(const Call& call) { (*this)(call.inputs, call.options, call.conventions); }

  const Channel& channel_;
};

class Reader {
 public:
  Reader(const Channel& channel, double largest_tensor)
      : channel_(channel), largest_tensor_(largest_tensor) {
    require(next<uint64_t>() == kMark);
  }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }

 private:
  static void require(bool sound) {
    if (!sound) throw ChannelBroken("a message was garbled");
  }
  template <class Field>
  Field next() {
    Field field{};
    get(field);
    return field;
  }
  size_t length() {
    const auto count = next<size_t>();
    require(count <= kLongestList);
    return count;
  }

  void get(Plain auto& value) { channel_.read(std::as_writable_bytes(std::span(&value, 1))); }
  void get(bool& flag) { flag = next<uint8_t>() != 0; }
  void get(std::string& text) {
    text.resize(length());
    channel_.read(std::as_writable_bytes(std::span(text)));
  }
  template <class Item>
  void get(std::vector<Item>& items) {
    for (size_t left = length(); left > 0; --left) items.push_back(next<Item>());
  }
  template <class Item>
  void get(std::map<std::string, Item>& items) {
    for (size_t left = length(); left > 0; --left) get(items[next<std::string>()]);
  }
  template <size_t kIndex = 0>
  Value value_at(size_t index) {
    if constexpr (kIndex + 1 < std::variant_size_v<Value>) {
      if (index != kIndex) return value_at<kIndex + 1>(index);
    }
    require(index == kIndex);
    return next<std::variant_alternative_t<kIndex, Value>>();
  }
  void get(Value& value) { value = value_at(next<size_t>()); }
  void get(Settings& settings) {
    for (const auto& [name, value] : next<Settings::Map>()) settings.set(name, value);
  }
  void get(Tensor& tensor) {
    const auto dtype = next<DType>();
    require(static_cast<int>(dtype) <= ASSAY_BOOL);
    const auto shape = next<Shape>();
    double bytes = static_cast<double>(size_of(dtype));
    for (const int64_t extent : shape) bytes *= static_cast<double>(std::max<int64_t>(extent, 1));
    require(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }) &&
            bytes <= largest_tensor_);
    tensor = Tensor(dtype, shape);
    channel_.read(tensor.bytes());
  }
  void get(Call& call) { (*this)(call.inputs, call.options, call.conventions); }

  const Channel& channel_;
  double largest_tensor_;
};

// The fields are listed once, for both directions.
void job_fields(auto visit, auto& job) {
  visit(job.calls, job.layout.layout, job.layout.subject, job.as_graph, job.candidate,
        job.repetition.times, job.repetition.axes, job.repetition.whole);
}

void reply_fields(auto visit, auto& reply) {
  visit(reply.kind, reply.results, reply.text, reply.check, reply.tensor, reply.kernel_seconds,
        reply.spent);
}

}  // namespace

void send_job(const Channel& channel, const Job& job) { job_fields(Writer(channel), job); }

Job receive_job(const Channel& channel) {
  Job job;
  job_fields(Reader(channel, case_memory_limit()), job);
  return job;
}

void send_reply(const Channel& channel, const Reply& reply) {
  reply_fields(Writer(channel), reply);
}

Reply receive_reply(const Channel& channel, double largest_tensor) {
  Reply reply;
  reply_fields(Reader(channel, largest_tensor), reply);
  return reply;
}

}  // namespace assay
