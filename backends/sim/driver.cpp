// The simulator's side of gpu/driver.hpp.
#include <cstring>

#include "sim/guest.hpp"
#include "sim/machine.hpp"

namespace ct::sim {
namespace {

using namespace gpu;

thread_local Machine* current;
thread_local std::string failure;

void require(bool condition, const char* reason, Result result = kInvalidValue) {
  if (!condition) throw Refusal{result, reason};
}

namespace calls {

void memory_info(Machine& machine, size_t* free, size_t* total) {
  *free = machine.memory.free_bytes();
  *total = machine.memory.capacity();
}

void allocate(Machine& machine, Address* address, size_t bytes) {
  machine.forbid_in_capture("allocating");
  require(bytes, "an allocation cannot be empty");
  *address = machine.memory.allocate(bytes);
  require(*address, "out of memory", kOutOfMemory);
}

void release(Machine& machine, Address address) {
  machine.forbid_in_capture("releasing");
  require(machine.memory.release(address), "the address is not that of an allocation");
}

void allocate_pinned(Machine& machine, void** memory, size_t bytes, unsigned) {
  machine.forbid_in_capture("allocating");
  std::unique_ptr<char[]> owned(new char[bytes]);
  *memory = owned.get();
  machine.pinned[*memory] = std::move(owned);
}

void release_pinned(Machine& machine, void* memory) {
  require(machine.pinned.erase(memory), "the memory is not pinned");
}

void upload(Machine& machine, Address target, const void* source, size_t bytes, Stream stream) {
  machine.forbid_in_capture("copying");
  machine.find(target, bytes, kInvalidValue);
  ++machine.counts.uploads;
  machine.enqueue(*machine.streams.at(stream), [&machine, target, source, bytes] {
    std::memcpy(machine.find(target, bytes, kIllegalAddress), source, bytes);
  });
}

void download(Machine& machine, void* target, Address source, size_t bytes, Stream stream) {
  machine.forbid_in_capture("copying");
  machine.find(source, bytes, kInvalidValue);
  ++machine.counts.downloads;
  machine.enqueue(*machine.streams.at(stream), [&machine, target, source, bytes] {
    std::memcpy(target, machine.find(source, bytes, kIllegalAddress), bytes);
  });
}

void create_stream(Machine& machine, Stream* stream, unsigned) {
  *stream = machine.streams.add({});
}

void destroy_stream(Machine& machine, Stream stream) {
  machine.drain(*machine.streams.at(stream));
  machine.streams.remove(stream);
}

void synchronize_stream(Machine& machine, Stream stream) {
  machine.forbid_in_capture("waiting");
  ++machine.counts.synchronizations;
  machine.drain(*machine.streams.at(stream));
}

void create_event(Machine& machine, Event* event, unsigned flags) {
  *event = machine.events.add({!(flags & kEventWithoutTiming), nullptr, {}});
}

void destroy_event(Machine& machine, Event event) { machine.events.remove(event); }

void record_event(Machine& machine, Event event, Stream stream) {
  machine.forbid_in_capture("recording an event");
  const std::shared_ptr<Marker> marker = machine.events.at(event);
  Queue& queue = *machine.streams.at(stream);
  if (marker->queue) machine.drain(*marker->queue, marker.get());
  machine.enqueue(queue, [marker] {
    marker->queue = nullptr;
    marker->reached = std::chrono::steady_clock::now();
  });
  marker->queue = &queue;
  marker->reached.reset();
}

void synchronize_event(Machine& machine, Event event) {
  machine.forbid_in_capture("waiting");
  const Marker& marker = *machine.events.at(event);
  if (!marker.queue) return;
  ++machine.counts.synchronizations;
  machine.drain(*marker.queue, &marker);
}

void elapsed_time(Machine& machine, float* milliseconds, Event start, Event end) {
  const Marker& first = *machine.events.at(start);
  const Marker& last = *machine.events.at(end);
  require(first.timed && last.timed, "the event keeps no time", kInvalidHandle);
  require(first.reached && last.reached, "the event has not been reached", kNotReady);
  *milliseconds = std::chrono::duration<float, std::milli>(*last.reached - *first.reached).count();
}

// The kernels are part of this library, so any image will do, unless it names a guest.
void load_module(Machine& machine, Module* module, const void* image) {
  constexpr char kPrefix[] = "library:";
  const char* text = static_cast<const char*>(image);
  if (std::strncmp(text, kPrefix, sizeof kPrefix - 1) == 0) {
    require(admit_guest(text + sizeof kPrefix - 1), "the library is not built for this release");
  }
  *module = machine.modules.add({});
}

void unload_module(Machine& machine, Module module) { machine.modules.remove(module); }

void find_function(Machine& machine, Function* function, Module module, const char* name) {
  machine.modules.at(module);
  *function = reinterpret_cast<Function>(const_cast<Kernel*>(Kernel::find(name)));
  // As in the code objects, only a card with the instructions has the kernels that need them.
  const MatrixCores cores = machine.settings.matrix_cores;
  const char* suffix = std::strrchr(name, '_');
  const auto needs = [&](const char* dtype) { return suffix && std::strcmp(suffix, dtype) == 0; };
  const bool is_absent = (cores == MatrixCores::none && needs("_f16")) ||
                         (cores <= MatrixCores::sm_75 && needs("_bf16"));
  require(*function && !is_absent, "there is no such kernel", kNotFound);
}

void launch(Machine& machine, Function function, unsigned x, unsigned y, unsigned z,
            unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
            Stream stream, void** parameters, void** extra) {
  const Kernel& kernel = *reinterpret_cast<const Kernel*>(function);
  require(x && y && z, "the grid is empty");
  require(y <= 65535 && z <= 65535 && !(uint64_t{x} * threads_x >> 32), "the grid is too large");
  require(threads_x == static_cast<unsigned>(kernel.threads) && threads_y == 1 && threads_z == 1,
          "the block's size is not the kernel's");
  require(threads_x <= 1024, "a block has at most 1,024 threads");
  require(kernel.parameter_bytes <= 4096, "parameters take at most 4,096 bytes");
  require(parameters && !extra && !shared_bytes, "only plain parameters are portable");
  machine.enqueue(*machine.streams.at(stream), machine.launch_of(kernel, x, y, z, parameters[0]));
}

void begin_capture(Machine& machine, Stream stream, int) {
  machine.forbid_in_capture("capturing");
  machine.streams.at(stream)->capture.emplace();
}

void end_capture(Machine& machine, Stream stream, Graph* graph) {
  Queue& queue = *machine.streams.at(stream);
  require(queue.capture.has_value(), "the stream is not capturing");
  Recording recording = std::move(*queue.capture);
  queue.capture.reset();
  require(!queue.spoiled, "a forbidden call spoiled the capture", kCaptureInvalidated);
  *graph = machine.graphs.add(std::move(recording));
}

void graph_nodes(Machine& machine, Graph graph, void** nodes, size_t* count) {
  require(!nodes, "nodes can only be counted");
  *count = machine.graphs.at(graph)->size();
}

void destroy_graph(Machine& machine, Graph graph) { machine.graphs.remove(graph); }

void instantiate(Machine& machine, Executable* executable, Graph graph, unsigned long long) {
  *executable = machine.executables.add(*machine.graphs.at(graph));
}

void replay(Machine& machine, Executable executable, Stream stream) {
  machine.forbid_in_capture("replaying");
  ++machine.counts.replays;
  machine.enqueue(*machine.streams.at(stream), [recording = machine.executables.at(executable)] {
    for (const Work& work : *recording) work();
  });
}

void destroy_executable(Machine& machine, Executable executable) {
  machine.executables.remove(executable);
}

}  // namespace calls

template <auto kCall, class... Arguments>
Result exported(Arguments... arguments) {
  try {
    require(current, "no context is current on this thread", kInvalidContext);
    if (current->fault) throw *current->fault;
    kCall(*current, arguments...);
    return kSuccess;
  } catch (const Refusal& refusal) {
    failure = refusal.reason;
    return refusal.result;
  } catch (const std::bad_alloc&) {
    failure = "the host is out of memory";
    return kOutOfMemory;
  }
}

}  // namespace
}  // namespace ct::sim

const ct::sim::Simulator* ct_get_simulator() {
  using namespace ct::sim;
  using namespace ct::sim::calls;
  static const Simulator simulator{{exported<memory_info>,    exported<allocate>,
                                    exported<release>,        exported<allocate_pinned>,
                                    exported<release_pinned>, exported<upload>,
                                    exported<download>,       exported<create_stream>,
                                    exported<destroy_stream>, exported<synchronize_stream>,
                                    exported<create_event>,   exported<destroy_event>,
                                    exported<record_event>,   exported<synchronize_event>,
                                    exported<elapsed_time>,   exported<load_module>,
                                    exported<unload_module>,  exported<find_function>,
                                    exported<launch>,         exported<begin_capture>,
                                    exported<end_capture>,    exported<graph_nodes>,
                                    exported<destroy_graph>,  exported<instantiate>,
                                    exported<replay>,         exported<destroy_executable>},
                                   [](const Settings& settings) { return new Machine(settings); },
                                   [](Machine* machine) {
                                     if (current == machine) current = nullptr;
                                     delete machine;
                                   },
                                   [](Machine* machine) { current = machine; },
                                   [] { return failure.c_str(); }};
  return &simulator;
}
