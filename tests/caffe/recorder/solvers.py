"""Cases of a short `caffe train` run."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np
from PIL import Image

from recorder.common import (
    Draw,
    block,
    caffe,
    conv,
    dense,
    layer,
    pb,
    pool,
    save_expected,
)

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from recorder.common import Array, Arrays

ITERATIONS = 12
SNAPSHOT_AT = 6


class SolverCase(NamedTuple):
    """A 12-iteration `caffe train` run."""

    name: str
    solver: str
    transform: str = "mean_value: 128 scale: 0.015625"
    source: str = "lmdb"  # lmdb, gray, encoded, large, float, images or hdf5
    net: str = "plain"  # plain, multipliers, frozen, shared or batchnorm
    test: str = ""  # extra solver fields; if set, the case has a test net
    snapshots: bool = False
    whole_epochs: bool = False  # the snapshot falls on the end of an epoch


def solver_cases(d: Draw) -> "Iterator[SolverCase]":
    """Yield cases that each vary one thing about the solver, net or data."""

    def base(low: float = 0.01, high: float = 0.03, policy: str = "fixed") -> str:
        return (
            f'base_lr: {d.real(low, high)}\nlr_policy: "{policy}"\n'
            f"weight_decay: {d.real(0.01, 0.05)}\n"
        )

    def momentum() -> str:
        return f"momentum: {d.real(0.7, 0.92)}\n"

    def sgd(policy: str = "fixed") -> str:
        return base(policy=policy) + momentum()

    def gamma() -> str:
        return f"gamma: {d.real(0.4, 0.8)}\n"

    def steps() -> str:
        return f"{gamma()}stepvalue: {d.size(2, 5)}\nstepvalue: {d.size(8, 10)}\n"

    def adaptive(kind: str, fields: str, low: float = 0.003) -> str:
        schedule = f"{base(low, 2 * low, 'step')}{gamma()}stepsize: {d.size(4, 7)}\n"
        return f'type: "{kind}"\n{schedule}{fields}'

    def delta() -> str:
        return f"delta: {d.real(0.001, 0.005)}\n"  # large, so its placement shows

    for name, solver in {
        "sgd": sgd(),
        "nesterov": adaptive("Nesterov", momentum(), 0.01),
        "adagrad": adaptive("AdaGrad", delta(), 0.01),
        "rmsprop": adaptive("RMSProp", f"{delta()}rms_decay: {d.real(0.8, 0.95)}\n"),
        "adadelta": adaptive("AdaDelta", momentum() + delta(), 0.1),
        "adam": adaptive("Adam", f"{momentum()}{delta()}momentum2: 0.99\n"),
        "adam_defaults": f'type: "Adam"\n{base(0.002, 0.005)}',
        "legacy_enum": f"solver_type: NESTEROV\n{sgd()}",
        "lr_step": f"{sgd('step')}{gamma()}stepsize: {d.size(3, 5)}\n",
        "lr_exp": sgd("exp") + gamma(),
        "lr_inv": f"{sgd('inv')}{gamma()}power: {d.real(0.5, 0.9)}\n",
        "lr_multistep": sgd("multistep") + steps(),
        "lr_poly": f"{sgd('poly')}power: {d.real(0.5, 2)}\n",
        "lr_sigmoid": f"{sgd('sigmoid')}{gamma()}stepsize: {d.size(4, 8)}\n",
        "l1": f'{sgd()}regularization_type: "L1"\n',
        "iter_size": f"{sgd()}iter_size: {d.size(2, 3)}\n",
        "clip": f"{sgd()}clip_gradients: {d.real(0.4, 0.8)}\n",
        "clip_iter_size": f"{sgd()}clip_gradients: {d.real(1, 2)}\niter_size: 2\n",
        "average_loss": f"{sgd()}average_loss: {d.size(3, 5)}\n",
    }.items():
        yield SolverCase(name, solver)
    for net in ("multipliers", "frozen", "shared"):
        yield SolverCase(net, sgd(), net=net)
    for source in ("gray", "encoded", "large", "float", "images", "hdf5"):
        yield SolverCase(f"data_{source}", sgd(), source=source)
    scale = f"scale: {d.real(0.01, 0.02)}"
    means = " ".join(f"mean_value: {d.size(100, 150)}" for _ in range(3))
    mean_file = f'mean_file: "mean.binaryproto" {scale}'
    yield SolverCase("mean_values", sgd(), f"{means} {scale}")
    yield SolverCase("mean_file", sgd(), mean_file)
    test = f"test_iter: 2\ntest_interval: {d.size(3, 5)}\ntest_initialization: false\n"
    yield SolverCase("batchnorm_test_crop", sgd(), mean_file, "lmdb", "batchnorm", test)
    test = "test_iter: 2\ntest_interval: 4\n"
    solver = sgd("multistep") + steps()
    yield SolverCase("snapshot", solver, mean_file, test=test, snapshots=True)
    solver = adaptive("Adam", momentum())
    yield SolverCase("snapshot_adam", solver, snapshots=True, whole_epochs=True)


def run_tool(folder: Path, tool: str, *args: str) -> str:
    """Run a program of the Caffe environment in a folder and return its log."""
    logging = {"GLOG_minloglevel": "0", "GLOG_logtostderr": "1"}
    done = subprocess.run(
        [str(Path(sys.prefix, "bin", tool)), *args],
        cwd=str(folder),
        env=dict(os.environ, OPENBLAS_NUM_THREADS="1", **logging),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    log = done.stdout.decode()
    if done.returncode:
        raise RuntimeError(f"{tool} failed in {folder.name}:\n{log[-3000:]}")
    return log.replace(f"{folder}/", "").replace(f"{sys.prefix}/", "")


def write_images(folder: Path, pixels: "Array", labels: "Sequence[int]") -> None:
    """Write NCHW BGR pixels as PNG files, and list.txt naming them."""
    folder.mkdir()
    for index, chw in enumerate(pixels.astype(np.uint8)):
        rgb = np.ascontiguousarray(chw[::-1].transpose(1, 2, 0).squeeze())
        Image.fromarray(rgb).save(str(folder / f"{index}.png"))
    lines = (f"{index}.png {label}\n" for index, label in enumerate(labels))
    (folder / "list.txt").write_text("".join(lines))


def write_float_lmdb(path: Path, pixels: "Array", labels: "Sequence[int]") -> None:
    """Write Datum.float_data records, which convert_imageset cannot produce."""
    lines = ["VERSION=3", "format=bytevalue", "type=btree", "HEADER=END"]
    for index, label in enumerate(labels):
        datum = caffe.io.array_to_datum(pixels[index].astype(float) + 0.25, label)
        key = f"{index:08d}".encode()
        lines += [f" {key.hex()}", f" {datum.SerializeToString().hex()}"]
    path.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "dump").write_text("\n".join([*lines, "DATA=END", ""]))
        run_tool(Path(scratch), "mdb_load", "-f", "dump", str(path))


def write_source(
    folder: Path, stem: str, source: str, pixels: "Array", labels: "Sequence[int]"
) -> None:
    """Store a data set in the form the case's data layer reads."""
    if source == "hdf5":
        with h5py.File(str(folder / f"{stem}.h5"), "w") as file:
            file.create_dataset("data", data=(pixels - 128) / 64)
            file.create_dataset("label", data=np.array(labels, np.float32))
        (folder / f"{stem}.txt").write_text(f"{stem}.h5\n")
    elif source == "float":
        write_float_lmdb(folder / f"{stem}_lmdb", pixels, labels)
    elif source == "images":
        write_images(folder / stem, pixels, labels)
    else:
        write_images(folder / stem, pixels, labels)
        flags = {"gray": ["--gray"], "encoded": ["--encoded"]}.get(source, [])
        paths = (f"{stem}/", f"{stem}/list.txt", f"{stem}_lmdb")
        run_tool(folder, "convert_imageset", *flags, *paths)
        shutil.rmtree(str(folder / stem))


def data_layer(case: SolverCase, phase: str, batch: int) -> str:
    """Return the data layer of one phase."""
    stem, size = phase.lower(), f"batch_size: {batch}"
    crop = " crop_size: 4" if phase == "TEST" and case.net == "batchnorm" else ""
    transform = block("transform", case.transform + crop)
    if case.source == "hdf5":
        kind, body = "HDF5Data", block("hdf5_data", f'source: "{stem}.txt" {size}')
    elif case.source == "images":
        fields = f'source: "{stem}/list.txt" root_folder: "{stem}/" {size}'
        kind, body = "ImageData", transform + block("image_data", fields)
    else:
        fields = f'source: "{stem}_lmdb" backend: LMDB {size}'
        kind, body = "Data", transform + block("data", fields)
    return layer(kind, "", "data label", f"include {{ phase: {phase} }}\n{body}")


def model_layers(case: SolverCase, classes: int, d: Draw) -> str:
    """Return everything after the data layers."""
    first = last = ""
    if case.net == "multipliers":
        bias = "param { lr_mult: 2 decay_mult: 0 }"
        first = f"param {{ lr_mult: {d.real(0.2, 0.7)} }}\n{bias}"
        last = f"param {{ decay_mult: {d.real(2, 5)} }}\n{bias}"
    elif case.net == "frozen":
        first = "param { lr_mult: 0 }\nparam { lr_mult: 0 }"
    stride = 5 if case.source == "large" else 1
    fields = f"num_output: {d.size(3, 4)} kernel_size: 3 pad: 1 stride: {stride}"
    if case.net == "batchnorm":
        text = conv(f"{fields} bias_term: false", "data", "c")
        text += layer("BatchNorm", "c", "c")
        text += layer("Scale", "c", "c", block("scale", "bias_term: true"))
        window = "pool: AVE global_pooling: true"  # takes the test crop's size too
    else:
        text = conv(fields, "data", "c", first)
        window = "pool: MAX kernel_size: 3 stride: 2"
    text += layer("ReLU", "c", "c") + pool(window, "c", "p")
    features = "p"
    if case.net == "shared":
        width, tied = f"num_output: {d.size(4, 6)}", 'param { name: "tied" }'
        text += dense(width, "p", "h0") + dense(width, "h0", "h1", tied)
        text += layer("TanH", "h1", "h1") + dense(width, "h1", "h2", tied)
        features = "h2"
    text += dense(f"num_output: {classes}", features, "score", last)
    if case.test:
        text += layer("Accuracy", "score label", "accuracy", "include { phase: TEST }")
    return text + layer("SoftmaxWithLoss", "score label", "loss")


def write_data_and_net(case: SolverCase, folder: Path, d: Draw) -> "Arrays":
    """Write the data and net.prototxt; return the records as stored."""
    classes, batch = d.size(3, 5), d.size(3, 5)
    # A prime number of records makes batches wrap around the end of the data.
    records = 3 * batch if case.whole_epochs else (7, 11, 13)[d.size(0, 2)]
    height = d.size(7, 8)
    height, width = (32, 32) if case.source == "large" else (height, height + 1)
    shape = (1 if case.source == "gray" else 3, height, width)
    text = f'name: "{case.name}"\n'
    arrays = {}
    for phase in ("TRAIN", "TEST") if case.test else ("TRAIN",):
        stem = phase.lower()
        pixels, labels = d.whole(256, records, *shape), d.whole(classes, records)
        write_source(folder, stem, case.source, pixels, labels.astype(int).tolist())
        text += data_layer(case, phase, batch)
        if case.source != "large":
            arrays[f"{stem}_pixels"] = pixels.astype(np.uint8)
        arrays[f"{stem}_labels"] = labels
    (folder / "net.prototxt").write_text(text + model_layers(case, classes, d))
    if "mean_file" in case.transform:
        run_tool(folder, "compute_image_mean", "train_lmdb", "mean.binaryproto")
    return arrays


def write_init(folder: Path, d: Draw) -> "Arrays":
    """Write init.caffemodel; return the first training batch as the net saw it."""
    previous = Path.cwd()
    os.chdir(str(folder))  # the net names its data by relative paths
    try:
        net = caffe.Net("net.prototxt", caffe.TRAIN)
        for name, blobs in net.params.items():
            kind = net.layer_dict[name].type
            for blob in blobs if kind != "BatchNorm" else ():
                fan_in = blob.data[0].size if blob.data.ndim > 1 else 25
                blob.data[...] = d.normal(*blob.data.shape, std=0.7 / fan_in**0.5)
            if kind == "Scale":
                blobs[0].data[...] += 1
        net.save("init.caffemodel")
        net.forward()
        # Two records are enough to check decoding, mean and scale.
        first = {"first_inputs": np.array(net.blobs["data"].data[:2])}
        del net  # stops the prefetch thread before the directory changes
    finally:
        os.chdir(str(previous))
    return first


def parse_log(log: str) -> "Arrays":
    """Extract the curves from a `caffe train` log."""
    patterns = {
        "loss": r"\] Iteration \d+(?: \(.*\))?, loss = (\S+)",
        "lr": r"\] Iteration \d+, lr = (\S+)",
        "clipped_norm": r"\(L2 norm (\S+) >",
        "test/iter": r"Iteration (\d+), Testing net",
        "test/accuracy": r"Test net output #\d+: accuracy = (\S+)",
        "test/loss": r"Test net output #\d+: loss = (\S+)",
    }
    found = {key: re.findall(pattern, log) for key, pattern in patterns.items()}
    return {key: np.array(text, np.float64) for key, text in found.items() if text}


def blob_array(blob: Any) -> "Array":
    """Convert a BlobProto."""
    return np.array(blob.data, np.float32).reshape(tuple(blob.shape.dim))


def train(folder: Path, *args: str) -> "tuple[str, Arrays]":
    """Run `caffe train`; return its log and results, removing the last snapshot."""
    log = run_tool(folder, "caffe", "train", "--solver=solver.prototxt", *args)
    arrays = parse_log(log)
    model_file = folder / f"snap_iter_{ITERATIONS}.caffemodel"
    state_file = model_file.with_suffix(".solverstate")
    for saved in pb.NetParameter.FromString(model_file.read_bytes()).layer:
        for index, blob in enumerate(saved.blobs):
            arrays[f"param/{saved.name}/{index}"] = blob_array(blob)
    state = pb.SolverState.FromString(state_file.read_bytes())
    for index, blob in enumerate(state.history):
        arrays[f"history/{index}"] = blob_array(blob)
    model_file.unlink()
    state_file.unlink()
    return log, arrays


def write_snapshots(folder: Path, solver: str) -> "Arrays":
    """Add the HDF5 snapshot pair and record a resumed run."""
    (folder / "solver_hdf5.prototxt").write_text(f"{solver}snapshot_format: HDF5\n")
    flags = ("--solver=solver_hdf5.prototxt", "--weights=init.caffemodel")
    run_tool(folder, "caffe", "train", *flags)
    for path in folder.glob(f"snap_iter_{ITERATIONS}.*"):
        path.unlink()
    state = f"--snapshot=snap_iter_{SNAPSHOT_AT}.solverstate"
    log, resumed = train(folder, state)
    (folder / "resume.log").write_text(log)
    _, from_hdf5 = train(folder, f"{state}.h5")
    if not all(np.array_equal(from_hdf5[key], resumed[key]) for key in resumed):
        raise RuntimeError(f"{folder.name}: the two snapshot formats disagree")
    return {f"resume/{key}": value for key, value in resumed.items()}


def write_solver_case(case: SolverCase, folder: Path, d: Draw) -> None:
    """Write a case's files and record what `caffe train` makes of them."""
    folder.mkdir()
    arrays = write_data_and_net(case, folder, d)
    arrays.update(write_init(folder, d))
    solver = (
        f'net: "net.prototxt"\n{case.solver}{case.test}max_iter: {ITERATIONS}\n'
        'display: 1\nsnapshot_prefix: "snap"\nsolver_mode: CPU\n'
    )
    if case.snapshots:
        solver += f"snapshot: {SNAPSHOT_AT}\n"
    (folder / "solver.prototxt").write_text(solver)
    log, results = train(folder, "--weights=init.caffemodel")
    if "clip_gradients" in solver and "clipped_norm" not in results:
        raise RuntimeError(f"{folder.name}: no gradient was clipped")
    arrays.update(results)
    if case.snapshots:
        (folder / "train.log").write_text(log)
        arrays.update(write_snapshots(folder, solver))
    save_expected(folder, arrays)
    for lock in folder.glob("*/lock.mdb"):
        lock.unlink()
