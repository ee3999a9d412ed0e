"""`utils.get_file`, against a server of the test's own."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from crosstrain.utils import get_file

TEXT = b"to be or not to be\n" * 200


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Gives a function that publishes a file, and returns its URL."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()

        def publish(name, content):
            (folder / name).write_bytes(content)
            return f"http://127.0.0.1:{server.server_port}/{name}"

        yield publish
        server.shutdown()


def packed(kind, name="plays/hamlet.txt"):
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(name, TEXT)
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            member = tarfile.TarInfo(name)
            member.size = len(TEXT)
            archive.addfile(member, io.BytesIO(TEXT))
    return content.getvalue()


def test_a_file_is_fetched_once_unless_its_hash_differs(site, tmp_path):
    url = site("a.txt", TEXT)
    path = Path(get_file(origin=url, file_hash=hashlib.sha256(TEXT).hexdigest().upper()))
    assert (path, path.read_bytes()) == (tmp_path / "home/datasets/a.txt", TEXT)
    site("a.txt", b"new")
    assert Path(get_file(origin=url)).read_bytes() == TEXT
    assert Path(get_file(origin=url, md5_hash=hashlib.md5(b"new").hexdigest())).read_text() == "new"


def test_a_failed_download_keeps_the_old_copy(site):
    url = site("a.txt", TEXT)
    path = Path(get_file("b.txt", url))
    with pytest.raises(ValueError, match=r"expected .* to have the md5"):
        get_file("b.txt", url, file_hash="0" * 32)
    with pytest.raises(ConnectionError, match=r"404.*To work offline"):
        get_file("b.txt", url + ".gone", force_download=True)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [TEXT]


@pytest.mark.parametrize(
    ("kind", "fname", "folder"),
    [("zip", "set.zip", "set_extracted"), ("tar.gz", None, "a.tar.gz"), ("tar.gz", "set", "set")],
)
def test_an_archive_is_unpacked_where_keras_puts_it(site, kind, fname, folder):
    path = Path(get_file(fname, site(f"a.{kind}", packed(kind)), extract=True))
    assert (path.name, (path / "plays/hamlet.txt").read_bytes()) == (folder, TEXT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packed("zip", "../out.txt"), "outside its folder"),
        (packed("tar", "../out.txt"), "outside its folder"),
        (packed("tar")[:-40], "cut short|archive"),
        (TEXT, "a tar or zip archive"),
    ],
    ids=["zip path", "tar path", "truncated", "plain"],
)
def test_a_bad_archive_leaves_nothing_unpacked(site, tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        get_file("set.bin", site("a", content), extract=True)
    assert [each.name for each in (tmp_path / "home/datasets").iterdir()] == ["set.bin"]


def test_a_local_file_and_wrong_arguments(tmp_path):
    (source := tmp_path / "a b.txt").write_bytes(TEXT)
    fetch = functools.partial(get_file, origin=source.as_uri(), cache_dir=tmp_path / "cache")
    assert Path(fetch("a.txt")).read_bytes() == TEXT
    with pytest.raises(ValueError, match="a file's name"):
        fetch("folder/a.txt")
    with pytest.raises(ValueError, match="64 hexadecimal digits"):
        fetch("a.txt", file_hash="abc")
