#include "standin.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

#include "image.hpp"
#include "system/system.hpp"

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#endif

namespace standin {
namespace {

using namespace ct::gpu;

constexpr Result kInvalidImage = 200, kNoBinary = 209, kPtxTooNew = 222, kDeviceBusy = 46;

int64_t starter;
std::vector<Card> visible;
std::map<Module, Image> images;
bool capturing;
size_t captured;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find(separator, at), text.size());
    parts.push_back(text.substr(at, end - at));
    at = end + 1;
  }
  return parts;
}

void note(const std::string& line) {
  if (FILE* file = std::fopen(setting("log").c_str(), "a")) {
    std::fprintf(file, "%s\n", line.c_str());
    std::fclose(file);
  }
}

void crash() {
  static int* volatile nowhere = nullptr;
  *nowhere = 0;
}

void check_caller() {
  if (!starter) violation("a call before the driver has started");
  if (ct::system::process_id() != starter) violation("a call from a forked child");
  static const auto python_lives =  // a null library is the process, on Linux
      convert<int (*)()>(ct::system::find_symbol(nullptr, "Py_IsInitialized"));
  if (python_lives && !python_lives()) violation("a call while Python exits");
}

std::string simulator_folder() {
#ifdef _WIN32  // a DLL is built on another machine, and looks beside the backend that loaded it
  HMODULE backend = GetModuleHandleA(kVariable[0] == 'C' ? "crosstrain_cuda" : "crosstrain_hip");
  return ct::system::library_folder(backend);
#else
  return SIMULATOR_FOLDER;
#endif
}

Card describe_card(const std::string& text, size_t position) {
  const std::vector<std::string> words = split(text, ':');
  Card card;
  card.architecture = words[0];
  card.name = "stand-in " + words[0];
  const bool nvidia = words[0][0] == 's';
  card.pci = std::string(nvidia ? "0000:0" : "0000:C") + std::to_string(position + 1) + ":00.0";
  card.marks = {words.begin() + 1, words.end()};
  card.memory = std::stoull(setting("memory", "2147483648")) * (card.marks.count("big") ? 4 : 1);
  card.wave_size = nvidia || words[0].size() == 7 ? 32 : 64;
  return card;
}

// As in the real drivers, a list ends at its first entry that is no card's index.
void apply_visibility(const char* variable) {
  const char* list = std::getenv(variable);
  if (!list) return;
  std::vector<Card> kept;
  for (const std::string& entry : split(list, ',')) {
    if (entry.size() != 1 || static_cast<size_t>(entry[0] - '0') >= visible.size()) break;
    kept.push_back(visible[entry[0] - '0']);
  }
  visible = kept;
}

// The code object says which kernels exist, so this only has to choose their layout.
ct::sim::MatrixCores matrix_cores_of(const Card& card) {
  using ct::sim::MatrixCores;
  if (card.wave_size == 64) return MatrixCores::gfx90a;
  if (card.architecture[0] == 's') return MatrixCores::sm_80;
  return card.architecture < "gfx12" ? MatrixCores::gfx11 : MatrixCores::gfx12;
}

const Driver& simulator() { return current_card()->simulator->driver; }

Result judge(const Image& image, const Card& card) {
  if (image.kind == Image::unknown || setting("refuse") == "all") return kInvalidImage;
  if (image.kind == Image::amd || card.architecture[0] == 'g') {
    return image.target == card.architecture ? kSuccess : kNoBinary;
  }
  const int built = std::stoi(image.target.substr(3)), has = std::stoi(card.architecture.substr(3));
  if (built > has) return kNoBinary;
  if (image.kind == Image::ptx)
    return image.least_driver > driver_version() ? kPtxTooNew : kSuccess;
  return built / 10 != has / 10 || setting("refuse") == "cubin" ? kNoBinary : kSuccess;
}

Result load_module(Module* module, const void* bytes) {
  const Image image(bytes);
  const Result verdict = judge(image, *current_card());
  note((verdict ? "refused " : "loaded ") + image.target +
       (image.kind == Image::ptx ? " PTX" : ""));
  if (verdict) return verdict;
  const Result result = simulator().load_module(module, bytes);
  if (result == kSuccess) images.insert_or_assign(*module, image);
  return result;
}

Result find_function(Function* function, Module module, const char* name) {
  const Image& image = images.at(module);
  const long bytes = image.parameter_bytes(name);
  if (bytes < 0) return kNotFound;
  if (const Result result = simulator().find_function(function, module, name)) return result;
  const size_t expected = reinterpret_cast<const ct::sim::Kernel*>(*function)->parameter_bytes;
  if (static_cast<size_t>(bytes) != expected) {
    violation(std::string(name) + " takes " + std::to_string(bytes) +
              " bytes in the code object, and the host passes " + std::to_string(expected));
  }
  if (image.wave_size(name) != current_card()->wave_size) violation("code of another wave size");
  return kSuccess;
}

Result unload_module(Module module) {
  if (Image(images.at(module).bytes).target != images.at(module).target) {
    violation("a module's image did not outlive it");
  }
  return simulator().unload_module(module);
}

Result launch(Function function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
              unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Stream stream,
              void** parameters, void** extra) {
  if (current_card()->marks.count("aborts")) {
    std::fputs("Memory access fault by GPU node-1\n", stderr);
    std::abort();
  }
  static const std::string wrong = setting("wrong"), faults = setting("faults"),
                           crashes = setting("crashes"), times_out = setting("times_out"),
                           capture = setting("capture");
  const std::string_view name = reinterpret_cast<const ct::sim::Kernel*>(function)->name;
  const auto is_named = [&](const std::string& part) {
    return !part.empty() && name.find(part) != name.npos;
  };
  if (is_named(crashes)) crash();
  if (is_named(faults)) return kIllegalAddress;
  if (is_named(times_out)) return kLaunchTimeout;
  if (is_named(wrong) && !--x) return kSuccess;
  if (capturing) {
    ++captured;
    if (capture == "drops" && captured == 3) return kSuccess;
    if (capture == "fails" || (capture == "fails_later" && captured == 3)) {
      simulator().synchronize_stream(stream);  // which spoils the capture, and the stream with it
    }
  }
  return simulator().launch(function, x, y, z, threads_x, threads_y, threads_z, shared_bytes,
                            stream, parameters, extra);
}

void note_copy(const char* kind, size_t bytes) {
  static const bool is_logged = setting("copies") == "log";
  if (is_logged) note(kind + std::to_string(bytes));
}

Result upload(Address target, const void* source, size_t bytes, Stream stream) {
  note_copy("uploaded ", bytes);
  return simulator().upload(target, source, bytes, stream);
}

Result download(void* target, Address source, size_t bytes, Stream stream) {
  note_copy("downloaded ", bytes);
  return simulator().download(target, source, bytes, stream);
}

Result begin_capture(Stream stream, int mode) {
  if (mode != kCaptureThreadLocal) violation("a capture that would disturb other threads");
  capturing = true;
  captured = 0;
  return setting("capture") == "runs" ? kSuccess : simulator().begin_capture(stream, mode);
}

Result end_capture(Stream stream, Graph* graph) {
  capturing = false;
  if (setting("capture") == "runs") simulator().begin_capture(stream, kCaptureThreadLocal);
  const Result result = simulator().end_capture(stream, graph);
  if (result == kSuccess) note("captured " + std::to_string(captured));
  return result;
}

Result instantiate(Executable* executable, Graph graph, unsigned long long flags) {
  if (setting("capture") != "too_large" || captured < 3) {
    return simulator().instantiate(executable, graph, flags);
  }
  *executable = reinterpret_cast<Executable>(graph);  // as in HIP, a failure leaves rubbish here
  return kOutOfMemory;
}

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "stand-in driver: %s\n", what.c_str());
  std::abort();
}

std::string setting(const std::string& key, const std::string& otherwise) {
  const char* text = std::getenv(kVariable);
  for (const std::string& word : split(text ? text : "", ' ')) {
    if (word.rfind(key + "=", 0) == 0) return word.substr(key.size() + 1);
  }
  return otherwise;
}

Result start() {
  if (!starter) {
    note("started");
    const std::string trouble = setting("start", "0");
    if (trouble == "crash") crash();
    while (trouble == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
    if (trouble != "0") return std::stoi(trouble);
    starter = ct::system::process_id();
    for (const std::string& text : split(setting("cards"), ',')) {
      visible.push_back(describe_card(text, visible.size()));
    }
    if (FILE* file = std::fopen(setting("offered").c_str(), "r")) {
      visible = {visible.at(std::fgetc(file) - '0')};
      std::fclose(file);
    }
    for (const char* variable : kVisibilityVariables) apply_visibility(variable);
  }
  return cards().empty() ? kNoDevice : kSuccess;
}

std::vector<Card>& cards() {
  check_caller();
  return visible;
}

Result make_context(Card& card) {
  if (card.marks.count("busy")) return kDeviceBusy;
  if (card.machine) return kSuccess;
  const std::string folder = simulator_folder();
  void* library = ct::system::open_library(
      folder + "crosstrain_sim" + std::to_string(card.wave_size) + ct::system::kLibrarySuffix);
  if (!library) violation(ct::system::library_error());
  card.simulator =
      convert<decltype(&ct_get_simulator)>(ct::system::find_symbol(library, "ct_get_simulator"))();
  card.machine =
      card.simulator->create({card.wave_size, card.memory, 1, false, matrix_cores_of(card)});
  return kSuccess;
}

const Driver& enter() {
  check_caller();
  Card* card = current_card();
  if (!card || !card->machine) violation("a call from a thread with no current context");
  card->simulator->make_current(card->machine);
  thread_local Driver driver;
  driver = card->simulator->driver;
  driver.load_module = load_module;
  driver.unload_module = unload_module;
  driver.find_function = find_function;
  driver.upload = upload;
  driver.download = download;
  driver.launch = launch;
  driver.begin_capture = begin_capture;
  driver.end_capture = end_capture;
  driver.instantiate = instantiate;
  return driver;
}

}  // namespace standin
