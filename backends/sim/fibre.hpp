// Stacks that take turns on one host thread.
#pragma once

#include <cstddef>

// ucontext makes a system call at each switch, so it serves only where nothing faster is written.
#if !defined(_WIN32) && !(defined(__ELF__) && (defined(__x86_64__) || defined(__aarch64__)))
#define CT_UCONTEXT
#include <ucontext.h>
#endif

namespace ct::sim {

class Fibre {
 public:
  // Stands for the host thread's own stack.
  Fibre() = default;
  // `body` starts at the first switch to this fibre, and must not return.
  explicit Fibre(void (*body)());
  Fibre(const Fibre&) = delete;
  ~Fibre();

  // Called on this fibre. It returns when another switches back.
  void switch_to(Fibre& next);

 private:
  void (*body_)() = nullptr;
#ifndef _WIN32
  static void start();

  char* mapping_ = nullptr;
  const void* bottom_ = nullptr;
  size_t size_ = 0;
#endif
#ifdef CT_UCONTEXT
  ucontext_t context_;
#else
  void* saved_ = nullptr;
#endif
};

}  // namespace ct::sim
