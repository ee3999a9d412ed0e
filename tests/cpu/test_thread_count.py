"""How many threads a process gets."""

import os

import pytest

from crosstrain._runtime.cpu import default_threads, open_cpu

CORES = 12
V1 = "4:memory:/job\n3:cpu,cpuacct:/job\n2:cpuset:/job"


def v1_quota(folder, quota):
    return {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": f"{quota}\n",
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "100000\n",
    }


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, CORES),
        ("0::/", {"cpu.max": "max 100000\n"}, CORES),
        ("0::/", {"cpu.max": "400000 100000\n"}, 4),
        ("0::/", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, CORES),
        ("0::/", {"cpu.max": "100 0\n"}, CORES),
        ("0::/", {"cpu.max": "nonsense"}, CORES),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "100000 50000"}, 2),
        ("0::/a:b", {"a:b/cpu.max": "500000 100000"}, 5),
        ("0::/a", {"other/cpu.max": "100000 100000"}, CORES),
        ("0::/seen/from/the/host", {"cpu.max": "600000 100000"}, 6),
        (V1, v1_quota("job", 300000), 3),
        (V1, v1_quota(".", 700000), 7),
        (V1, v1_quota("job", -1), CORES),
    ],
)
def test_quota_and_affinity(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(CORES)), raising=False)
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **texts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_threads(tmp_path) == expected


@pytest.mark.parametrize(("text", "expected"), [("5", 5), (" 3 ", 3), ("", default_threads())])
def test_the_environment_sets_the_count(monkeypatch, text, expected):
    monkeypatch.setenv("CROSSTRAIN_THREADS", text)
    assert open_cpu().facts["threads"] == str(expected)


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "٣", "1025"])
def test_a_bad_count_is_refused(monkeypatch, text):
    monkeypatch.setenv("CROSSTRAIN_THREADS", text)
    with pytest.raises(ValueError, match="CROSSTRAIN_THREADS: expected a whole number"):
        open_cpu()
