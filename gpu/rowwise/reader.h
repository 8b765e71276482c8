// From a plugin's call to an argument struct.
#pragma once

#include <climits>

#include "assay/gpu/binding.h"
#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::rowwise {

class Reader {
 public:
  explicit Reader(const assay_call& call) : call_(call) {}

  const assay_tensor* find(const char* name) const { return assay_find_tensor(&call_, name); }
  // One that does not fit is negative, which a kernel refuses.
  int extent(const char* name, int axis) const {
    const int64_t size = find(name)->shape[axis];
    return size <= INT_MAX ? static_cast<int>(size) : -1;
  }
  double number(const char* name, double usual = 0) const {
    return assay_find_option(&call_, name, usual);
  }
  int integer(const char* name, int usual = 0) const {
    return static_cast<int>(std::clamp<double>(number(name, usual), -1, INT_MAX));
  }
  bool flag(const char* name, bool usual = false) const { return number(name, usual ? 1 : 0) != 0; }

  // With the type of this tensor.
  template <class Call>
  Call begin(const char* name) const {
    Call a;
    a.type = float_type(*find(name));
    a.workspace = call_.workspace;
    a.workspace_size = call_.workspace_bytes;
    return a;
  }

  // Names and members in turn. A member stays null if the call has no such tensor.
  template <class Member, class... Rest>
  void read(const char* name, Member& member, Rest&&... rest) const {
    if constexpr (std::is_pointer_v<Member>) {
      if (find(name) != nullptr) member = static_cast<Member>(find(name)->data);
    } else {
      bind(call_, name, member);
    }
    if constexpr (sizeof...(rest) > 0) read(rest...);
  }

  Documents documents() const {
    if (find("cu_seqlens") == nullptr) return {};
    return {static_cast<const int32_t*>(find("cu_seqlens")->data), extent("cu_seqlens", 0) - 1};
  }

 private:
  const assay_call& call_;
};

template <auto Read>
auto arguments_of(const assay_call& call) {
  return Read(Reader(call));
}

// What the norms and the convolution share, forward and backward.
template <class Call>
Call weighted_rows(const Reader& r) {
  auto a = r.begin<Call>("x");
  a.tokens = r.extent("x", 0);
  r.read("x", a.x, "weight", a.weight);
  if constexpr (requires { a.out; }) {
    r.read("out", a.out);
  } else {
    r.read("d_out", a.d_out, "d_x", a.d_x, "d_weight", a.d_weight);
  }
  return a;
}

}  // namespace assay::gpu::rowwise
