// A card in use: its one stream, its kernels, and driver results turned into errors.
#pragma once

#include <deque>
#include <utility>

#include "gpu/card.hpp"
#include "gpu/custom.hpp"

namespace ct::gpu {

constexpr char kForked[] =
    "this process was forked from one that had used the GPU, and drivers do not survive that. "
    "Fork before making a model, or use multiprocessing's 'spawn' start method.";

// Gives a driver's handle back when it goes. A failure then has no caller, and a fault is sticky.
template <class Handle>
class Owned {
 public:
  explicit Owned(Result (*destroy)(Handle)) : destroy_(destroy) {}
  Owned(Owned&& other) noexcept
      : destroy_(other.destroy_), handle_(std::exchange(other.handle_, Handle{})) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(destroy_, other.destroy_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_) destroy_(handle_);
  }

  Handle get() const { return handle_; }
  Handle* receive() { return &handle_; }

 private:
  Result (*destroy_)(Handle);
  Handle handle_{};
};

struct EntryInfo {
  const char* name;
  unsigned threads;
  size_t parameter_bytes;
};

class Context {
 public:
  explicit Context(std::unique_ptr<Card> card);

  // Opens every call from outside, which may come from any thread.
  void enter();
  // For destructors: waits until the card has stopped using what they free.
  void settle() noexcept;
  // `doing` completes "while ...".
  void check(Result result, const char* doing, ct_status status = CT_DEVICE_FAULT);

  void load_code(const void* code, size_t size, bool with_matrix_cores);
  bool has_code() const { return !functions_.empty(); }
  // Loads a user's kernel, once. Its number follows those of entries.def.
  Entry custom_entry(const CustomLaunch& launch);
  EntryInfo info_of(Entry entry) const;
  Stream stream() const { return stream_.get(); }
  void replace_stream();
  void synchronize();
  Result launch(const Launch& launch);

  uint64_t free_memory();
  Owned<Address> allocate(uint64_t bytes);
  Owned<Event> create_event(unsigned flags);

  Card& card() { return *card_; }
  const std::string& name() const { return name_; }
  const Driver& driver;

 private:
  struct CustomKernel {
    std::string image, name;
    unsigned threads;
    size_t parameter_bytes;
    Owned<Module> module;
  };

  std::unique_ptr<Card> card_;
  std::string name_;
  int64_t process_;
  std::string image_;  // some HIP releases read it after loading
  Owned<Module> module_;
  std::deque<CustomKernel> custom_kernels_;
  std::vector<Function> functions_;
  Owned<Stream> stream_;
};

}  // namespace ct::gpu
