"""Downloads a data set's files from the first mirror whose copies are the published ones."""

import http.client
import io
import urllib.error
import urllib.request

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from crosstrain.datasets._source import File, Source
from crosstrain.datasets._unpacking import check_size, is_published, untar, unzip

SILENCE_LIMIT_SECONDS = 30.0


def download(source: Source) -> dict[str, File]:
    names = [source.archive] if source.archive else [f"{name}.gz" for name in source.checksums]
    failures = []
    for mirror in source.mirrors:
        try:
            return _download_from(source, [mirror + name for name in names])
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = error.reason if type(error) is urllib.error.URLError else error
            failures.append(f"  {mirror}: {reason}")
    raise ConnectionError(
        f"{source.name}: there is no copy on this machine, and no mirror gave one.\n"
        + "\n".join(failures)
        + f"\nTo work offline, put {', '.join(names)} in a folder DATA/{source.name}, "
        "and set CROSSTRAIN_DATA=DATA."
    )


def _download_from(source: Source, urls: list[str]) -> dict[str, File]:
    if source.archive:
        files = untar(source, _fetch(urls[0]), source.archive)
    else:
        files = {
            name: unzip(_fetch(url), name) for name, url in zip(source.checksums, urls, strict=True)
        }
    for name in source.checksums:
        if name not in files or not is_published(source, name, files[name].content):
            raise ValueError(f"{name} does not match the published checksum")
    return files


def _fetch(url: str) -> io.BytesIO:
    name = url.rpartition("/")[2]
    console = Console(stderr=True)
    console.out(f"Downloading {url}", highlight=False)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TransferSpeedColumn(),
        console=console,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    received = io.BytesIO()
    with urllib.request.urlopen(url, timeout=SILENCE_LIMIT_SECONDS) as response, progress:
        promised = response.length
        task = progress.add_task(name, total=promised)
        while chunk := response.read1(2**18):
            progress.advance(task, received.write(chunk))
            check_size(promised or received.tell(), name)
    if promised and received.tell() < promised:
        raise ConnectionError(f"{name} ended after {received.tell():,} of {promised:,} bytes")
    received.seek(0)
    return received
