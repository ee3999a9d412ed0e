"""Times published models in crosstrain and in transformers on PyTorch, on the CPU, in float32.

Each side runs in a process of its own, on all cores, and the sides take turns. A figure is the best
of --rounds. The models are fetched first, and no timing includes the network.
On a busy machine, waiting threads distort both sides: --one-thread counts processor time instead.
The peer: pip install torch transformers
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

GPT2, BERT = "distilbert/distilgpt2", "distilbert/distilbert-base-uncased"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PROMPT, NEW_TOKENS = "The history of the printing press begins", 64
BATCH, LENGTH = 8, 128
MODELS = dict(generate=GPT2, step=BERT, start=SENTIMENT)
FILES = ["model.safetensors", "config.json", "tokenizer*.json", "vocab.*", "merges.txt"]
WEIGHT_BYTES = 4 * (81_912_576 - 1024 * 768)  # a token reads all of distilgpt2 but its positions
# Whole programs, which are timed from outside.
FIRST_PREDICTION = dict(
    crosstrain=f"""
from crosstrain import pretrained
model = pretrained.load({SENTIMENT!r})
print(model.predict(model.tokenizer({PROMPT!r}), verbose=0).round(2).tolist())
""",
    transformers=f"""
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
model = AutoModelForSequenceClassification.from_pretrained({SENTIMENT!r})
inputs = AutoTokenizer.from_pretrained({SENTIMENT!r})({PROMPT!r}, return_tensors="pt")
with torch.inference_mode():
    print(model(**inputs).logits.numpy().round(2).tolist())
""",
)
Work = Callable[[], object]


def generation(side: str) -> Work:
    if side == "crosstrain":
        from crosstrain import pretrained

        model = pretrained.load(GPT2)
        ids = model.tokenizer(PROMPT)
        return lambda: model.generate(ids, NEW_TOKENS, end_token=None).tolist()
    import torch
    import transformers

    peer = transformers.AutoModelForCausalLM.from_pretrained(GPT2, dtype=torch.float32)
    peer.generation_config.eos_token_id = None
    inputs = transformers.AutoTokenizer.from_pretrained(GPT2)(PROMPT, return_tensors="pt")
    generate = torch.inference_mode()(peer.generate)
    return lambda: generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False).tolist()


def fine_tuning(side: str) -> Work:
    """With dropout and AdamW, which in PyTorch is the fused one."""
    import numpy as np

    random = np.random.default_rng(0)
    x, y = random.integers(1000, 30000, (BATCH, LENGTH)), random.integers(2, size=BATCH)
    if side == "crosstrain":
        import crosstrain as keras

        model = keras.pretrained.load(BERT, num_classes=2)
        model.compile(
            keras.optimizers.AdamW(2e-5), keras.losses.SparseCategoricalCrossentropy(True)
        )
        return lambda: model.train_on_batch(x, y)
    import torch
    import transformers

    peer = transformers.AutoModelForSequenceClassification.from_pretrained(BERT).train()
    optimizer = torch.optim.AdamW(peer.parameters(), 2e-5, fused=True)
    ids, labels = torch.tensor(x), torch.tensor(y)

    def step() -> float:
        optimizer.zero_grad()
        loss = peer(ids, attention_mask=ids != 0, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def bandwidth(cores: int, clock: Callable[[], float]) -> float:
    """The bytes a second that the cores can read, over as much memory as distilgpt2's weights."""
    import numpy as np

    seconds = []
    parts = np.array_split(np.ones(WEIGHT_BYTES // 4, np.int32), cores)
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(20):
            start = clock()
            list(pool.map(np.max, parts))
            seconds.append(clock() - start)
    return WEIGHT_BYTES / min(seconds)


def measure(job: str, side: str, clock: Callable[[], float]) -> None:
    work, seconds = dict(generate=generation, step=fine_tuning)[job](side), []
    result = work()
    for _ in range(3):
        start = clock()
        work()
        seconds.append(clock() - start)
    print(json.dumps([statistics.median(seconds), result]))


def children_time() -> float:
    return os.times().children_user + os.times().children_system


def measure_apart(job: str, side: str, python: str, one_thread: bool) -> tuple[float, object]:
    words = ["-c", FIRST_PREDICTION[side]] if job == "start" else [__file__, job, "--only", side]
    environment = dict(os.environ, HF_HUB_OFFLINE="1", CROSSTRAIN_BACKEND="cpu")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # so that no later round compiles Python
    clock = children_time if one_thread else time.perf_counter
    if one_thread:
        environment |= dict(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", CROSSTRAIN_THREADS="1")
        words.append("--one-thread")
    start = clock()
    # -P, or transformers would take this folder's kernels.py for a package of that name.
    child = subprocess.run([python, "-P", *words], capture_output=True, text=True, env=environment)
    seconds = clock() - start
    if child.returncode:
        raise SystemExit(f"{side} failed:\n{child.stderr}")
    printed = json.loads(child.stdout.splitlines()[-1])
    return (seconds, printed) if job == "start" else tuple(printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", default=sys.executable, help="one that has transformers")
    parser.add_argument("--one-thread", action="store_true")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not {*options.jobs} <= {*MODELS} or options.rounds < 1:
        parser.error(f"expected jobs among {', '.join(MODELS)}, and at least one round")
    clock = time.process_time if options.one_thread else time.perf_counter
    if options.only:
        measure(options.jobs[0], options.only, clock)
        return
    from huggingface_hub import snapshot_download

    pythons = dict(crosstrain=sys.executable, transformers=options.peer_python)
    for job in options.jobs or MODELS:
        snapshot_download(MODELS[job], allow_patterns=FILES)
        rounds = [
            [measure_apart(job, *x, options.one_thread) for x in pythons.items()]
            for _ in range(options.rounds)
        ]
        ours, theirs = (min(seconds for seconds, _ in side) for side in zip(*rounds, strict=True))
        if job != "step" and rounds[0][0][1] != rounds[0][1][1]:  # the new heads differ
            raise SystemExit(f"{job}: the two sides' results differ: {rounds[0]}")
        print(f"{job}: {ours:.3f} s against {theirs:.3f} s, {theirs / ours:.2f} times as fast")
        if job == "generate":
            rates = NEW_TOKENS / ours, NEW_TOKENS / theirs
            limit = bandwidth(1 if options.one_thread else os.cpu_count() or 1, clock)
            shares = " and ".join(f"{rate * WEIGHT_BYTES / limit:.0%}" for rate in rates)
            print(
                f"  {rates[0]:.1f} and {rates[1]:.1f} tokens/s: {shares} of {limit / 1e9:.1f} GB/s"
            )


if __name__ == "__main__":
    main()
