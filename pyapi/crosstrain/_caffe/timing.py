"""`caffe time`: what a pass forward and back costs, layer by layer."""

import collections
import time

import numpy as np

from crosstrain._caffe import log
from crosstrain._caffe.network import Flow, Network
from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.tensor import Tensor, nodes_in_order
from crosstrain._graph.trace import trace
from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import Layout
from crosstrain._plan.plan import Plan
from crosstrain._plan.profile import Profile, profile
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.device import Device


def benchmark(network: Network, device: Device, iterations: int) -> Profile:
    plan = _planned(network, device)
    log.info("caffe.cpp:352", "Performing Forward")
    log.info("caffe.cpp:357", f"Initial loss: {float(plan()[0]):g}")
    log.info("caffe.cpp:366", "*** Benchmark begins ***")
    log.info("caffe.cpp:367", f"Testing for {iterations} iterations.")
    program, total = plan.program(), 0.0
    for iteration in range(1, iterations + 1):
        start = time.perf_counter()
        program.run()
        plan.wait()
        elapsed = (time.perf_counter() - start) * 1000
        total += elapsed
        log.info("caffe.cpp:395", f"Iteration: {iteration} forward-backward time: {elapsed:g} ms.")

    # Timing each call slows it, so these runs only say how the total divides.
    measured, average = profile(plan, plan.program), total / iterations
    times: dict[str, float] = collections.defaultdict(float)
    for layers, seconds in measured.by_layer().items():
        parts = layers.split(", ")  # the layers of a fused call share its time
        for part in parts:
            times[part] += average * seconds / max(measured.seconds, 1e-12) / len(parts)
    log.info("caffe.cpp:398", "Average time per layer: ")
    for name in dict.fromkeys(layer.name for layer in network.layers):
        for way in ("forward", "backward"):
            log.info("caffe.cpp:401", f"{name:>10}\t{way}: {times[_label(name, way)]:g} ms.")
    backward = sum(spent for part, spent in times.items() if part.endswith("backward"))
    log.info("caffe.cpp:409", f"Average Forward pass: {max(average - backward, 0):g} ms.")
    log.info("caffe.cpp:411", f"Average Backward pass: {backward:g} ms.")
    log.info("caffe.cpp:413", f"Average Forward-Backward: {average:g} ms.")
    log.info("caffe.cpp:415", f"Total Time: {total:g} ms.")
    log.info("caffe.cpp:416", "*** Benchmark ends ***")
    return measured


def _label(layer: str, way: str) -> str:
    return f"{layer.replace(', ', ',')} {way}"


def _planned(network: Network, device: Device) -> Plan:
    """Over one batch that is already on the device."""
    feeds = {s: [Variable(a, "float32") for a in s.batch(0)] for s in network.streams}
    inputs: dict[str, Tensor] = {
        name: Variable(np.zeros(Layout.of_activations(shape).inner_shape, np.float32))
        for name, shape in network.input_shapes.items()
    }
    zero = ops.full((), 0, "int32")
    with trace() as effects:
        flow = network.run(Flow(inputs, feeds, zero, Variable(0)))
        loss, outputs = (
            flow.loss,
            [ops.cast(flow.blobs[name], "float32") for name in network.outputs],
        )
        seeds = [(loss, ops.full((), 1.0))]
        if not any(top.loss_weight for top in flow.tops):  # as Caffe does, go back all the same
            seeds = [(y, Variable(np.ones(y.shape, np.float32))) for y in outputs]
        forward = set(nodes_in_order([loss, *outputs]))
        variables = [each.variable for each in network.parameters if each.spec.lr_mult]
        found = [g for g in backpropagate(seeds, variables) if g is not None]
    # The gradients go to variables, since results would be copied to the host.
    for result in [*outputs, *found]:
        effects.assignments[Variable(np.zeros(result.shape, np.float32))] = result
    for node in nodes_in_order([loss, *outputs, *found]):
        if node.scope:
            node.scope = _label(node.scope, "forward" if node in forward else "backward")
    return Plan([loss], effects, Workspace(device))
