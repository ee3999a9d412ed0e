// Uploads that queue behind running kernels, so that the host can go on to prepare the next batch.
#pragma once

#include "gpu/context.hpp"

namespace ct::gpu {

// Data passes through two halves of pinned memory: the host fills one while the card reads the
// other. A copy straight from the caller's memory would have to wait for all the queued work.
class Uploader {
 public:
  explicit Uploader(Context& context);
  void upload(Address target, const void* source, uint64_t bytes);

 private:
  static constexpr size_t kHalfBytes = 8 << 20;

  void change_halves();

  Context& context_;
  Owned<void*> pinned_;
  Owned<Event> emptied_[2];
  int half_ = 0;
  size_t filled_ = 0;
};

}  // namespace ct::gpu
