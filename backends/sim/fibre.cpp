#include "sim/fibre.hpp"

#include <cstdint>
#include <new>

#include "system/system.hpp"

constexpr size_t kStackBytes = 256 << 10;

#ifdef _WIN32

namespace ct::sim {

Fibre::Fibre(void (*body)()) : body_(body), saved_(system::make_fibre(kStackBytes, body)) {
  if (!saved_) throw std::bad_alloc();
}

Fibre::~Fibre() {
  if (body_) system::delete_fibre(saved_);
}

void Fibre::switch_to(Fibre& next) {
  saved_ = system::current_fibre();
  system::switch_to_fibre(next.saved_);
}

}  // namespace ct::sim

#else

#include <sys/mman.h>

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#ifndef CT_UCONTEXT
// Pushes the registers that a callee must keep, changes stacks, and pops the other fibre's.
extern "C" __attribute__((visibility("hidden"))) void ct_switch_stacks(void** saved, void* next);

asm(R"(
  .pushsection .text
  .p2align 4
  .globl ct_switch_stacks
  .hidden ct_switch_stacks
  .type ct_switch_stacks, %function
ct_switch_stacks:
)"
#ifdef __x86_64__
    R"(
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
)"
#else
    R"(
  sub sp, sp, #160
  stp x19, x20, [sp, #0];   stp x21, x22, [sp, #16];  stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48];  stp x27, x28, [sp, #64];  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96];    stp d10, d11, [sp, #112]
  stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #0];   ldp x21, x22, [sp, #16];  ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48];  ldp x27, x28, [sp, #64];  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96];    ldp d10, d11, [sp, #112]
  ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
)"
#endif
    R"(
  ret
  .size ct_switch_stacks, . - ct_switch_stacks
  .popsection
)");
#endif

namespace ct::sim {
namespace {

constexpr size_t kGuardBytes = 64 << 10;  // a whole page everywhere

#ifdef __x86_64__
// Six registers, the return address, and a word that aligns the stack as a call would.
[[maybe_unused]] constexpr int kFrameWords = 8, kReturnWord = 6;
#else
[[maybe_unused]] constexpr int kFrameWords = 20, kReturnWord = 11;
#endif

Fibre* leaving;
Fibre* arriving;

}  // namespace

Fibre::Fibre(void (*body)()) : body_(body) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<char*>(mapping);
  mprotect(mapping_, kGuardBytes, PROT_NONE);
  char* bottom = mapping_ + kGuardBytes;
  bottom_ = bottom;
  // Stacks that all began at the same offset in a page would compete for a few cache sets.
  static size_t made = 0;
  size_ = kStackBytes - made++ * 11 % 1024 * 64;
#ifdef CT_UCONTEXT
  getcontext(&context_);
  context_.uc_stack.ss_sp = bottom;
  context_.uc_stack.ss_size = size_;
  makecontext(&context_, start, 0);
#else
  auto* frame = reinterpret_cast<uintptr_t*>(bottom + size_) - kFrameWords;
  frame[kReturnWord] = reinterpret_cast<uintptr_t>(&start);
  saved_ = frame;
#endif
}

Fibre::~Fibre() {
  if (!mapping_) return;
#ifdef __SANITIZE_ADDRESS__
  __asan_unpoison_memory_region(bottom_, size_);  // its frames never returned
#endif
  munmap(mapping_, kGuardBytes + kStackBytes);
}

void Fibre::start() {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(nullptr, &leaving->bottom_, &leaving->size_);
#endif
  arriving->body_();
}

void Fibre::switch_to(Fibre& next) {
  leaving = this;
  arriving = &next;
#ifdef __SANITIZE_ADDRESS__
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.size_);
#endif
#ifdef CT_UCONTEXT
  swapcontext(&context_, &next.context_);
#else
  ct_switch_stacks(&saved_, next.saved_);
#endif
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(fake_stack, &leaving->bottom_, &leaving->size_);
#endif
}

}  // namespace ct::sim

#endif
