#include "gpu/uploader.hpp"

#include <algorithm>

namespace ct::gpu {

Uploader::Uploader(Context& context)
    : context_(context),
      pinned_(context.driver.release_pinned),
      emptied_{context.create_event(kEventWithoutTiming),
               context.create_event(kEventWithoutTiming)} {
  context.check(context.driver.allocate_pinned(pinned_.receive(), 2 * kHalfBytes, 0),
                "pinning host memory");
}

void Uploader::upload(Address target, const void* source, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    if (filled_ == kHalfBytes) change_halves();
    const size_t part = std::min<uint64_t>(bytes - done, kHalfBytes - filled_);
    char* staged = static_cast<char*>(pinned_.get()) + half_ * kHalfBytes + filled_;
    std::memcpy(staged, static_cast<const char*>(source) + done, part);
    context_.check(context_.driver.upload(target + done, staged, part, context_.stream()),
                   "uploading");
    filled_ += (part + 255) / 256 * 256;  // copy engines are fastest on aligned sources
    done += part;
  }
}

void Uploader::change_halves() {
  const Driver& driver = context_.driver;
  context_.check(driver.record_event(emptied_[half_].get(), context_.stream()), "uploading");
  context_.check(driver.synchronize_event(emptied_[1 - half_].get()), "uploading");
  half_ = 1 - half_;
  filled_ = 0;
}

}  // namespace ct::gpu
