// libhsakmt.so.1, through which AMD's real runtime reaches the kernel, with no kernel behind it.
//
// It shows one processor and the cards in KERNEL_DRIVER_CARDS, as in "gfx90c,gfx1030". A card's
// memory is the host's. A thread drains each queue: it carries out the runtime's own copies, and
// records every other dispatch without running it.
#include <hsakmt.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>
#include <vector>

// Tests read this, once the device is idle.
struct Dispatches {
  uint64_t count;
  unsigned char last_packet[64], last_arguments[4096];
};
extern "C" {
Dispatches dispatches;
}

namespace {

constexpr HSAKMT_STATUS kOk = HSAKMT_STATUS_SUCCESS;
constexpr uint64_t kCardBytes = 1 << 30, kAlignment = 2 << 20;

std::vector<std::string> cards() {
  std::istringstream list(std::getenv("KERNEL_DRIVER_CARDS"));
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

uint64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

struct Allocation {
  uint64_t start, bytes;
  HSAuint32 node;
  HsaMemFlags flags;
  void* mapping;
  void* user_data;
  uint64_t card_bytes() const { return node && !flags.ui32.Scratch ? bytes : 0; }
};

std::mutex mutex;  // guards the next two
auto& allocations = *new std::map<uint64_t, Allocation>;
uint64_t used_bytes;

Allocation* holding(const void* pointer) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation& before = std::prev(after)->second;
  return address < before.start + before.bytes ? &before : nullptr;
}

// The layouts of HSA's architected queuing language, and of AMD's signals.
struct Signal {
  int64_t kind;
  std::atomic<int64_t> value;
  volatile uint64_t* mailbox;
  uint64_t event, start_time, end_time;
};

enum PacketType { kInvalid = 1, kDispatch = 2, kBarrier = 3 };
struct Packet {
  std::atomic<uint16_t> header;
  uint16_t setup, threads[2];
  union {
    Signal* awaited[6];
    struct {
      uint64_t geometry_and_code[4];
      const uint64_t* arguments;
    } dispatch;
  };
  Signal* completion;
};
static_assert(sizeof(Packet) == 64);

// ROCr's copy kernel takes pairs of a source and a target address, which mark where each of its
// phases starts and the last ends. It has three pairs if the arrays are misaligned, and else five.
bool carry_out_copy(const Packet& packet, uint64_t room) {
  const uint64_t* words = packet.dispatch.arguments;
  constexpr uint64_t kLeastAddress = uint64_t{1} << 40;
  if (packet.threads[0] != 64 || room < 80 || std::min(words[0], words[1]) < kLeastAddress) {
    return false;
  }
  const auto length = [&](int pair) { return words[2 * pair] - words[0]; };
  int pairs = 1;
  while (pairs < 5 && length(pairs) < kCardBytes &&
         length(pairs) == words[2 * pairs + 1] - words[1]) {
    ++pairs;
  }
  if (pairs < 3) return false;
  std::memmove(reinterpret_cast<void*>(words[1]), reinterpret_cast<void*>(words[0]),
               length(pairs == 5 ? 4 : 2));
  return true;
}

void dispatch(const Packet& packet) {
  const std::lock_guard<std::mutex> lock(mutex);
  const uint64_t* arguments = packet.dispatch.arguments;
  const Allocation* home = holding(arguments);
  const uint64_t room =
      home ? home->start + home->bytes - reinterpret_cast<uint64_t>(arguments) : 0;
  if (carry_out_copy(packet, room)) return;
  std::memcpy(dispatches.last_packet, &packet, sizeof packet);
  std::memcpy(dispatches.last_arguments, arguments,
              std::min(room, sizeof dispatches.last_arguments));
  ++dispatches.count;
}

struct Queue {
  Packet* ring;
  uint64_t capacity;
  volatile HSAuint64 *read, *written;
  HSAuint64 doorbell = ~0ull;
  std::atomic<bool> stopping{false};
  std::thread thread{[this] { drain(); }};

  void drain() {
    while (!stopping) {
      Packet& packet = ring[*read % capacity];
      const int type = packet.header & 0xff;
      if (*read >= *written || type == kInvalid || (type == kBarrier && must_wait(packet))) {
        usleep(100);
        continue;
      }
      if (type == kDispatch) dispatch(packet);
      Signal* completion = packet.completion;
      packet.header = kInvalid;
      *read = *read + 1;
      if (!completion) continue;
      completion->start_time = now();
      completion->end_time = now() + 1;
      --completion->value;
      if (completion->mailbox) *completion->mailbox = 1;
    }
  }

  static bool must_wait(const Packet& barrier) {
    for (int i = 0; i < 5; ++i) {
      if (barrier.awaited[i] && barrier.awaited[i]->value > 0) return true;
    }
    return false;
  }
};

}  // namespace

// The machine

HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo* version) { return *version = {1, 11}, kOk; }

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties* system) {
  *system = {};
  system->NumNodes = 1 + cards().size();
  return kOk;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 number, HsaNodeProperties* node) {
  *node = {};
  node->NumIOLinks = 1;
  node->NumCaches = 2;
  node->NumMemoryBanks = number ? 3 : 1;
  if (!number) return node->NumCPUCores = 2, kOk;

  const std::string name = cards()[number - 1];
  const int major = std::stoi(name.substr(3, name.size() - 5));
  node->EngineId.ui32.Major = major;
  node->EngineId.ui32.Minor = name[name.size() - 2] - '0';
  node->EngineId.ui32.Stepping = std::stoi(name.substr(name.size() - 1), nullptr, 16);
  node->EngineId.ui32.uCode = 1000;
  node->WaveFrontSize = major < 10 ? 64 : 32;
  node->NumSIMDPerCU = major < 10 ? 4 : 2;
  node->NumShaderBanks = node->NumArrays = 2;
  node->NumCUPerArray = 10;
  node->NumFComputeCores = 40 * node->NumSIMDPerCU;
  node->MaxWavesPerSIMD = 10;
  node->MaxSlotsScratchCU = 32;
  node->LDSSizeInKB = 64;
  node->LocalMemSize = kCardBytes;
  node->MaxEngineClockMhzFCompute = 2000;
  node->NumCpQueues = 8;
  node->VendorId = 0x1002;
  node->LocationId = number << 8;
  node->Capability.ui32.DoorbellType = 2;
  node->Capability.ui32.SRAM_EDCSupport = major == 9;
  std::copy(name.begin(), name.end(), node->MarketingName);
  return kOk;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32 node, HSAuint32 count,
                                            HsaMemoryProperties* banks) {
  const HSA_HEAPTYPE kinds[] = {HSA_HEAPTYPE_FRAME_BUFFER_PRIVATE, HSA_HEAPTYPE_GPU_LDS,
                                HSA_HEAPTYPE_GPU_SCRATCH};
  const uint64_t sizes[] = {kCardBytes, 64 << 10, 4 * kCardBytes};
  for (HSAuint32 i = 0; i < count; ++i) {
    banks[i] = {};
    banks[i].HeapType = node ? kinds[i] : HSA_HEAPTYPE_SYSTEM;
    banks[i].SizeInBytes = node ? sizes[i] : 8 * kCardBytes;
    banks[i].VirtualBaseAddress = uint64_t{i} << 48;
    banks[i].Width = 256;
    banks[i].MemoryClockMax = 1000;
  }
  return kOk;
}

HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32 node, HSAuint32, HSAuint32 count,
                                           HsaCacheProperties* caches) {
  for (HSAuint32 i = 0; i < count; ++i) {
    caches[i] = {};
    caches[i].CacheLevel = i + 1;
    caches[i].CacheSize = i ? 1024 : 16;
    caches[i].CacheLineSize = 64;
    caches[i].CacheType.ui32.Data = 1;
    caches[i].CacheType.ui32.CPU = node == 0;
    caches[i].CacheType.ui32.HSACU = node != 0;
  }
  return kOk;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 node, HSAuint32, HsaIoLinkProperties* link) {
  *link = {};
  link->IoLinkType = HSA_IOLINKTYPE_PCIEXPRESS;
  link->NodeFrom = node;
  link->NodeTo = node ? 0 : 1;
  link->Weight = 20;
  return kOk;
}

HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32, HsaClockCounters* clocks) {
  return *clocks = {now(), now(), now(), 1000000000}, kOk;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32* enabled) { return *enabled = 0, kOk; }

// Memory

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 bytes, HsaMemFlags flags, void** result) {
  const std::lock_guard<std::mutex> lock(mutex);
  Allocation made{0, bytes, node, flags, nullptr, nullptr};
  if (used_bytes + made.card_bytes() > kCardBytes) return HSAKMT_STATUS_NO_MEMORY;
  used_bytes += made.card_bytes();
  made.mapping = mmap(nullptr, bytes + kAlignment, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  made.start = (reinterpret_cast<uint64_t>(made.mapping) + kAlignment - 1) & -kAlignment;
  allocations[made.start] = made;
  return *result = reinterpret_cast<void*>(made.start), kOk;
}

HSAKMT_STATUS hsaKmtFreeMemory(void* pointer, HSAuint64) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (const Allocation* found = holding(pointer)) {
    used_bytes -= found->card_bytes();
    munmap(found->mapping, found->bytes + kAlignment);
    allocations.erase(found->start);
  }
  return kOk;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPU(void* pointer, HSAuint64, HSAuint64* on_card) {
  if (on_card) *on_card = reinterpret_cast<HSAuint64>(pointer);
  return kOk;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPUNodes(void* pointer, HSAuint64 bytes, HSAuint64* on_card,
                                        HsaMemMapFlags, HSAuint64, HSAuint32*) {
  return hsaKmtMapMemoryToGPU(pointer, bytes, on_card);
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void* pointer, HsaPointerInfo* info) {
  static const HSAuint32 first_card = 1;
  const std::lock_guard<std::mutex> lock(mutex);
  *info = {};
  const Allocation* found = holding(pointer);
  if (!found) return HSAKMT_STATUS_ERROR;
  info->Type = HSA_POINTER_ALLOCATED;
  info->Node = found->node;
  info->MemFlags = found->flags;
  info->CPUAddress = reinterpret_cast<void*>(found->start);
  info->GPUAddress = found->start;
  info->SizeInBytes = found->bytes;
  info->NMappedNodes = 1;
  info->MappedNodes = &first_card;
  info->UserData = found->user_data;
  return kOk;
}

HSAKMT_STATUS hsaKmtSetMemoryUserData(const void* pointer, void* data) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (Allocation* found = holding(pointer)) found->user_data = data;
  return kOk;
}

// Events and queues. A wait just returns soon, since the runtime then looks at its signals again.

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor* kind, bool, bool, HsaEvent** event) {
  static std::atomic<HSAuint32> count{0};
  *event = new HsaEvent{};
  (*event)->EventId = ++count;
  (*event)->EventData.EventType = kind->EventType;
  (*event)->EventData.HWData2 = reinterpret_cast<HSAuint64>(new uint64_t{});  // its mailbox
  return kOk;
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent*, HSAuint32) { return usleep(200), kOk; }

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent**, HSAuint32, bool, HSAuint32) {
  return usleep(200), kOk;
}

HSAKMT_STATUS hsaKmtCreateQueue(HSAuint32, HSA_QUEUE_TYPE type, HSAuint32, HSA_QUEUE_PRIORITY,
                                void* ring, HSAuint64 bytes, HsaEvent*, HsaQueueResource* made) {
  if (type != HSA_QUEUE_COMPUTE_AQL) return HSAKMT_STATUS_ERROR;  // so copies come as kernels
  auto* queue = new Queue{static_cast<Packet*>(ring), bytes / sizeof(Packet),
                          made->Queue_read_ptr_aql, made->Queue_write_ptr_aql};
  made->QueueId = reinterpret_cast<HSA_QUEUEID>(queue);
  made->Queue_DoorBell_aql = &queue->doorbell;
  return kOk;
}

HSAKMT_STATUS hsaKmtDestroyQueue(HSA_QUEUEID identity) {
  auto* queue = reinterpret_cast<Queue*>(identity);
  queue->stopping = true;
  queue->thread.join();
  return kOk;
}

// The test makes this stand for every other function.
extern "C" HSAKMT_STATUS succeed() { return kOk; }
