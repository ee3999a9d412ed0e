#include "gpu/replay.hpp"

namespace ct::gpu {

Replay capture(Context& context, const std::vector<Launch>& launches) {
  const Driver& driver = context.driver;
  // The stream is replaced after a failure, and no work may be left behind on it.
  context.synchronize();

  Owned<Graph> graph(driver.destroy_graph);
  Result result = driver.begin_capture(context.stream(), kCaptureThreadLocal);
  if (result == kSuccess) {
    for (const Launch& launch : launches) {
      if (result == kSuccess) result = context.launch(launch);
    }
    const Result ended = driver.end_capture(context.stream(), graph.receive());
    if (result == kSuccess) result = ended;
  }
  size_t nodes = 0;
  if (result == kSuccess && graph.get()) result = driver.graph_nodes(graph.get(), nullptr, &nodes);

  Replay replay{Owned<Executable>(driver.destroy_executable), ""};
  if (result == kSuccess && nodes == launches.size()) {
    Executable executable = nullptr;  // HIP writes a wild handle here when it fails
    result = driver.instantiate(&executable, graph.get(), 0);
    if (result == kSuccess) {
      *replay.executable.receive() = executable;
      return replay;
    }
  }
  replay.obstacle = result != kSuccess ? "capture failed: " + context.card().explain(result)
                                       : "the driver captured " + std::to_string(nodes) + " of " +
                                             std::to_string(launches.size()) + " launches";
  context.settle();
  context.replace_stream();
  return replay;
}

std::string rehearse_replay(Context& context) {
  const Driver& driver = context.driver;
  if (!driver.has_graphs()) return "this driver has no graphs";

  const Owned<Address> counter = context.allocate(sizeof(u32));
  u32 count = 0;
  context.check(driver.upload(counter.get(), &count, sizeof count, context.stream()), "uploading");

  MetricUpdateArgs update_metrics{};
  update_metrics.counter_count = 1;
  update_metrics.counters[0] = {reinterpret_cast<u32*>(counter.get()), 1};
  const ct_call call{static_cast<int32_t>(Kernel::update_metrics), sizeof update_metrics,
                     &update_metrics};
  const Launch increment = plan_launches(call, context.card().traits, 0, {}).launches.at(0);
  const Replay replay = capture(context, {increment, increment});
  if (!replay.executable.get()) return replay.obstacle;

  for (int round = 0; round < 2; ++round) {
    const Result result = driver.replay(replay.executable.get(), context.stream());
    if (result == kSuccess) continue;
    context.synchronize();
    return "replay failed: " + context.card().explain(result);
  }
  context.check(driver.download(&count, counter.get(), sizeof count, context.stream()),
                "downloading");
  context.synchronize();
  return count == 4 ? "" : "a trial graph replayed wrongly";
}

}  // namespace ct::gpu
