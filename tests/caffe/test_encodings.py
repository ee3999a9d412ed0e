"""Job files in other encodings than UTF-8."""

from pathlib import Path

import pytest

from caffe.running import FINETUNE, assert_same_snapshots, snapshot
from crosstrain._jobs.text import JobError, read_lines


def test_comments_may_be_in_any_code_page(job, command):
    job("solver_mean_file")
    command(*FINETUNE)
    expected = snapshot("snap_iter_12")
    comment = b" # " + "été…".encode("cp1252") + "学習率ソ".encode("shift_jis") + b"\r\n"
    for path in map(Path, ("net.prototxt", "solver.prototxt")):
        path.write_bytes(path.read_bytes().replace(b"\n", comment).replace(b'snap"', b'again"'))
    command(*FINETUNE)
    assert_same_snapshots(snapshot("again_iter_12"), expected)


@pytest.mark.parametrize("name", ["№ ½", "é", "数据", "µs ±"])
def test_utf8_is_never_taken_for_a_code_page(tmp_path, name):
    (tmp_path / "list").write_bytes(f"{name} 1\n; ".encode() + b"\xe9")
    assert read_lines(str(tmp_path / "list"), "a list")[0] == f"{name} 1"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("cp1252", r"list:2: .* byte 0xe9 .* code page, after 'caf'\. Save the file as UTF-8"),
        ("utf-16", "list: .* UTF-16 .* save it as UTF-8"),
        ("utf-16-be", "list: .* UTF-16 .* save it as UTF-8"),
    ],
)
def test_a_name_in_another_encoding_is_refused(tmp_path, encoding, message):
    (tmp_path / "list").write_bytes("tea.png 0\r\ncafé.png 1\r\n".encode(encoding))
    with pytest.raises(JobError, match=message):
        read_lines(str(tmp_path / "list"), "a list")
