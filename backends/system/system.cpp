#include "system/system.hpp"

#ifdef _WIN32

#define NOMINMAX
#include <windows.h>

#include <algorithm>
#include <vector>

namespace ct::system {
namespace {

thread_local std::string last_subject;
thread_local DWORD last_error;

std::wstring wide(const std::string& text) {
  std::wstring result(text.size(), 0);
  result.resize(
      MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), result.data(), result.size()));
  std::replace(result.begin(), result.end(), L'/', L'\\');
  return result;
}

std::string narrow(const wchar_t* text, size_t length) {
  std::string result(3 * length, 0);
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text, length, result.data(), result.size(), nullptr,
                                    nullptr));
  return result;
}

void* noting_failure(void* result, const std::string& subject) {
  if (!result) last_error = GetLastError(), last_subject = subject;
  return result;
}

}  // namespace

void* open_library(const std::string& path) {
  // What it depends on comes from its own folder or the system's, and never from the working one.
  constexpr DWORD kSearch = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  const std::wstring name = wide(path);
  return noting_failure(LoadLibraryExW(name.c_str(), nullptr, kSearch), path);
}

void* find_symbol(void* library, const char* name) {
  const FARPROC address = GetProcAddress(static_cast<HMODULE>(library), name);
  return noting_failure(reinterpret_cast<void*>(address), name);
}

std::string library_error() {
  wchar_t text[512];
  DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                                last_error, 0, text, std::size(text), nullptr);
  while (length && (text[length - 1] <= L' ' || text[length - 1] == L'.')) --length;
  return last_subject + ": " + narrow(text, length) + " (error " + std::to_string(last_error) + ")";
}

std::string library_folder(const void* address) {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<LPCWSTR>(address), &library);
  std::vector<wchar_t> name(32768);
  const std::string path = narrow(name.data(), GetModuleFileNameW(library, name.data(), 32768));
  return path.substr(0, path.rfind('\\') + 1);
}

bool file_exists(const std::string& path) {
  return GetFileAttributesW(wide(path).c_str()) != INVALID_FILE_ATTRIBUTES;
}

int64_t process_id() { return GetCurrentProcessId(); }

// Ctrl-C arrives on a thread of its own.
void without_signals(const std::function<void()>& start) { start(); }

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }

// Large pages need a privilege that users lack.
void prefer_huge_pages(void*, size_t) {}

uint64_t available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status.ullAvailPhys;
}

int64_t cache_bytes(int level) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  using Row = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  std::vector<Row> rows(bytes / sizeof(Row));
  if (!GetLogicalProcessorInformation(rows.data(), &bytes)) return 0;
  for (const Row& row : rows) {
    const bool holds_data = row.Relationship == RelationCache && row.Cache.Type != CacheInstruction;
    if (holds_data && row.Cache.Level == level) return row.Cache.Size;
  }
  return 0;
}

std::string machine_name() { return "AMD64"; }

void* make_fibre(size_t stack_bytes, void (*body)()) {
  const auto start = [](void* function) { reinterpret_cast<void (*)()>(function)(); };
  return CreateFiberEx(0, stack_bytes, 0, start, reinterpret_cast<void*>(body));
}

void delete_fibre(void* fibre) { DeleteFiber(fibre); }

void* current_fibre() {
  return IsThreadAFiber() ? GetCurrentFiber() : ConvertThreadToFiber(nullptr);
}

void switch_to_fibre(void* fibre) { SwitchToFiber(fibre); }

}  // namespace ct::system

#else

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

namespace ct::system {

void* open_library(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string library_error() {
  const char* text = dlerror();
  return text ? text : "";
}

std::string library_folder(const void* address) {
  Dl_info library{};
  dladdr(address, &library);
  const std::string path = library.dli_fname ? library.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1);
}

bool file_exists(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

int64_t process_id() { return getpid(); }

void without_signals(const std::function<void()>& start) {
  struct Mask {
    sigset_t saved;
    ~Mask() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }
  } mask;
  sigset_t all;
  sigfillset(&all);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &mask.saved);
  start();
}

void* map_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

uint64_t available_memory() {
  std::ifstream facts("/proc/meminfo");
  std::string name;
  for (uint64_t kibibytes; facts >> name >> kibibytes; facts.ignore(80, '\n')) {
    if (name == "MemAvailable:") return kibibytes << 10;
  }
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2;
}

int64_t cache_bytes(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int found = 0;
    int64_t kibibytes = 0;
    std::string type;
    if (!(std::ifstream(folder + "/level") >> found)) return 0;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/type") >> type;
    if (found == level && type != "Instruction") return kibibytes << 10;
  }
}

std::string machine_name() {
  utsname system{};
  uname(&system);
  return system.machine;
}

}  // namespace ct::system

#endif
