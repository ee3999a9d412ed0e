"""Downloads a data set's files from the first mirror whose copies are the published ones."""

import contextlib
import tempfile
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from crosstrain._extras import required
from crosstrain.datasets._source import File, Source
from crosstrain.datasets._unpacking import check_size

SILENCE_LIMIT_SECONDS = 30.0
RETRIES = 1


def download(source: Source) -> dict[str, File]:
    failures = []
    # Not in the cache: pooch unpacks in place, and would later trust a file that was cut short.
    with tempfile.TemporaryDirectory(prefix="crosstrain-") as folder:
        for mirror in source.mirrors:
            try:
                paths = [
                    path
                    for archive in source.archives
                    for path in _fetch(source, mirror, archive, Path(folder))
                    if path.name in source.checksums
                ]
                return {path.name: File(path.name, path.read_bytes()) for path in paths}
            except (OSError, ValueError) as error:
                failures.append(f"  {mirror}: {error}")
    raise ConnectionError(
        f"{source.name}: there is no copy on this machine, and no mirror gave one.\n"
        + "\n".join(failures)
        + f"\nTo work offline, put {', '.join(source.archives)} in a folder DATA/{source.name}, "
        "and set CROSSTRAIN_DATA=DATA."
    )


def _fetch(source: Source, mirror: str, archive: str, folder: Path) -> list[Path]:
    """The unpacked files.

    On Python 3.11, pooch's Untar writes wherever an archive's paths lead. It is safe here because
    pooch unpacks nothing that differs from the published checksum.
    """
    pooch = required("pooch", "pooch", f"Downloading {source.name}")
    fetcher = pooch.Pooch(folder, mirror, source.archives, retry_if_failed=RETRIES)
    with contextlib.closing(ProgressBar(archive)) as bar:
        downloader = pooch.HTTPDownloader(bar, timeout=SILENCE_LIMIT_SECONDS)
        if archive.endswith(".tar.gz"):
            return list(map(Path, fetcher.fetch(archive, pooch.Untar(), downloader)))
        is_zipped = archive.endswith(".gz")
        unzip = pooch.Decompress(name=archive.removesuffix(".gz")) if is_zipped else None
        return [Path(fetcher.fetch(archive, unzip, downloader))]


class ProgressBar:
    """Rich's bar, with the part of tqdm's interface that pooch uses. It can bound a download."""

    def __init__(self, name: str, is_bounded: bool = True) -> None:
        self._is_bounded = is_bounded
        console = Console(stderr=True)
        self._display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            DownloadColumn(),
            TransferSpeedColumn(),
            console=console,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        self._name, self._task = name, self._display.add_task(name)
        self._total = self._received = 0

    @property
    def total(self) -> int:
        return self._total

    @total.setter
    def total(self, size: int) -> None:
        """Set at the start of each attempt, to 0 if the server gives no size."""
        self._total, self._received = size, 0
        self._display.tasks[0].total = size or None
        self._display.start()

    def update(self, size: int) -> None:
        self._received += size
        if self._is_bounded:
            check_size(self._total or self._received, self._name)
        self._display.update(self._task, completed=self._received)

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        self._display.stop()
