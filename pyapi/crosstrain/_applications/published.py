"""Finds Keras's published files of weights on this machine, or downloads them."""

import contextlib
import os
from importlib import resources
from pathlib import Path

from crosstrain._extras import required
from crosstrain._files import cache_folder
from crosstrain._keras.saving.files import is_keras_file

HOST = "https://storage.googleapis.com/"


def checksums() -> dict[str, str]:
    """By the file's name. Keras publishes none for MobileNet and MobileNetV2."""
    text = resources.files(__package__).joinpath("checksums.txt").read_text("utf-8")
    return dict(line.split() for line in text.splitlines())


def fetch(place: str) -> Path:
    """The file that lies at `place` on the host. A copy in Keras's own cache serves too."""
    required("h5py", "h5py", "Reading ImageNet's weights")
    pooch = required("pooch", "pooch", "Fetching ImageNet's weights")
    from crosstrain.datasets import _download  # rich is slow to import

    name, folder = place.rpartition("/")[2], cache_folder() / "models"
    checksum = checksums().get(name)

    def is_sound(path: Path) -> bool:
        if not path.is_file() or checksum is None:
            return path.is_file() and is_keras_file(path)
        algorithm, _, digest = checksum.partition(":")
        return pooch.file_hash(str(path), algorithm) == digest

    of_keras = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "models"
    if found := next(filter(is_sound, (folder / name, of_keras / name)), None):
        return found
    bar = _download.ProgressBar(name, is_bounded=False)
    downloader = pooch.HTTPDownloader(bar, timeout=_download.SILENCE_LIMIT_SECONDS)

    def download(url: str, draft: str, _: object) -> None:
        downloader(url, draft, None)
        if not is_keras_file(Path(draft)):
            raise ValueError("what came is not an HDF5 file")

    # It gives the file its name only once it is whole, and has the checksum.
    fetcher = pooch.Pooch(folder, "", {name: checksum}, {name: HOST + place}, _download.RETRIES)
    try:
        (folder / name).unlink(missing_ok=True)
        with contextlib.closing(bar):
            return Path(fetcher.fetch(name, downloader=download))
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"{name}: there is no sound copy on this machine, and {HOST + place} did not give one "
            f"({error}). To work offline, put the file in {folder}, or give its path as weights=."
        ) from None
