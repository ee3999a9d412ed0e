// What differs between Linux and Windows. Paths and messages are UTF-8 on both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ct::system {

#ifdef _WIN32
constexpr bool kWindows = true;
#else
constexpr bool kWindows = false;
#endif
constexpr const char* kLibrarySuffix = kWindows ? ".dll" : ".so";

// Libraries are never closed. After a null result, `library_error` says why.
void* open_library(const std::string& path);
void* find_symbol(void* library, const char* name);
std::string library_error();
// The folder, with its last separator, of the library that holds the address.
std::string library_folder(const void* address);
bool file_exists(const std::string& path);

int64_t process_id();
// Threads that `start` makes get no signals, which leaves Ctrl-C to the application's threads.
void without_signals(const std::function<void()>& start);

// Whole pages of zeros, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes);
void prefer_huge_pages(void* start, size_t bytes);
uint64_t available_memory();

// One core's data cache at that level, or 0 if the system does not tell.
int64_t cache_bytes(int level);
std::string machine_name();

#ifdef _WIN32
// Windows checks the stack's bounds when it unwinds, so it must make and switch stacks itself.
void* make_fibre(size_t stack_bytes, void (*body)());
void delete_fibre(void* fibre);
void* current_fibre();
void switch_to_fibre(void* fibre);
#endif

}  // namespace ct::system
