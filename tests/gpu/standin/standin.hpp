// A driver library with the simulator behind it. It is strict: misuse that a real driver might
// let pass, or report to a destructor that cannot listen, aborts the process.
//
// CUDA_STANDIN or HIP_STANDIN describes the machine, as words of the form key=value:
//   cards=gfx1036:integrated,gfx906   each may add :integrated, :big, :aborts (at its first
//                                     launch) or :busy (it gives no context)
//   version=12040  memory=BYTES       the driver's version; each card's memory
//   offered=PATH                      a file with the index of the only card to show
//   start=crash | hang | CODE         how starting the driver goes wrong
//   refuse=cubin | all                which code it will not load
//   capture=fails | fails_later | runs | drops | too_large
//   wrong=softmax                     kernels with that in their names lose their last block;
//                                     faults=, crashes= and times_out= name them likewise
//   log=PATH                          gets a line for each start, module and graph
//   copies=log                        and for each upload and download, with its bytes
#pragma once

#include <cstring>
#include <set>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "sim/simulator.hpp"

namespace standin {

using ct::gpu::Driver;
using ct::gpu::Result;

struct Card {
  std::string architecture, name, pci;
  std::set<std::string> marks;
  uint64_t memory;
  int wave_size;
  const ct::sim::Simulator* simulator = nullptr;
  ct::sim::Machine* machine = nullptr;
};

// Each vendor's file defines these.
extern const char* const kVariable;
extern const std::vector<const char*> kVisibilityVariables;
Card* current_card();

[[noreturn]] void violation(const std::string& what);
std::string setting(const std::string& key, const std::string& otherwise = "");
int driver_version();

Result start();
std::vector<Card>& cards();
Result make_context(Card& card);
// The simulator's table, with this library's checks and faults, for the current card.
const Driver& enter();

// Whether two types are passed alike, all the way down their pointers.
template <class Theirs, class Ours>
constexpr bool alike() {
  using A = std::remove_cv_t<Theirs>;
  using B = std::remove_cv_t<Ours>;
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using TheirTarget = std::remove_pointer_t<A>;
    using OurTarget = std::remove_pointer_t<B>;
    if constexpr (std::is_scalar_v<TheirTarget> && std::is_scalar_v<OurTarget>) {
      return alike<TheirTarget, OurTarget>();
    } else {
      return std::is_scalar_v<TheirTarget> == std::is_scalar_v<OurTarget>;
    }
  } else {
    return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class R, class... Theirs, class S, class... Ours>
constexpr bool same_calling_shape(R (*)(Theirs...), S (*)(Ours...)) {
  return alike<R, S>() && (alike<Theirs, Ours>() && ...);
}

constexpr bool same_text(std::string_view a, std::string_view b) { return a == b; }

template <class To, class From>
To convert(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class... Ours, class... Theirs>
Result forward(Result (*Driver::*field)(Ours...), Theirs... arguments) {
  return (enter().*field)(convert<Ours>(arguments)...);
}

template <size_t kIndex, class R, class... Arguments>
std::tuple_element_t<kIndex, std::tuple<Arguments...>> argument(R (*)(Arguments...));

}  // namespace standin

// Defines a vendor's function of n arguments, with the types that its header gives them.
// clang-format off
#define FORWARD(symbol, field, n) \
  Status symbol(PARAMETERS_##n(symbol)) { return Status(forward(&Driver::field, NAMES_##n)); }
#define PARAMETER(symbol, i) decltype(argument<i>(symbol)) a##i
#define PARAMETERS_1(s) PARAMETER(s, 0)
#define PARAMETERS_2(s) PARAMETERS_1(s), PARAMETER(s, 1)
#define PARAMETERS_3(s) PARAMETERS_2(s), PARAMETER(s, 2)
#define PARAMETERS_4(s) PARAMETERS_3(s), PARAMETER(s, 3)
#define PARAMETERS_11(s) PARAMETERS_4(s), PARAMETER(s, 4), PARAMETER(s, 5), PARAMETER(s, 6), \
  PARAMETER(s, 7), PARAMETER(s, 8), PARAMETER(s, 9), PARAMETER(s, 10)
#define NAMES_1 a0
#define NAMES_2 a0, a1
#define NAMES_3 a0, a1, a2
#define NAMES_4 a0, a1, a2, a3
#define NAMES_11 a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10
#define SPELLING(symbol) #symbol
// clang-format on
