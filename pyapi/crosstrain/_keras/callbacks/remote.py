"""Sends each epoch's logs to a server."""

import json
import warnings
from collections.abc import Mapping

import numpy as np

from crosstrain._keras.callbacks.base import Callback, Logs
from crosstrain._training.process_group import current_process_group

_PATIENCE_SECONDS = 10


class RemoteMonitor(Callback):
    """After each epoch, posts its number and its logs to `root + path`. A failure only warns.

    Args:
        root: the server's address, with http:// or https://.
        path: the rest of the URL.
        field: the form's field that holds the JSON.
        headers: a dict of more HTTP headers.
        send_as_json: whether the body is the JSON itself, and not a form.
    """

    def __init__(
        self,
        root: str = "http://localhost:9000",
        path: str = "/publish/epoch/end/",
        field: str = "data",
        headers: Mapping[str, str] | None = None,
        send_as_json: bool = False,
    ) -> None:
        if not root.lower().startswith(("http://", "https://")):
            raise ValueError(
                f"RemoteMonitor: expected a root with http:// or https://, got {root!r}."
            )
        self.root, self.path, self.field = root, path, field
        self.headers, self.send_as_json = headers, send_as_json

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        from http.client import HTTPException  # slow to import
        from urllib import parse, request

        if current_process_group().rank:
            return
        body = json.dumps(
            {"epoch": epoch, **(logs or {})}, default=lambda x: np.asarray(x).tolist()
        )
        headers = {"Content-Type": "application/json"} if self.send_as_json else {}
        body = body if self.send_as_json else parse.urlencode({self.field: body})
        post = request.Request(
            self.root + self.path, body.encode(), {**headers, **(self.headers or {})}
        )
        try:
            request.urlopen(post, timeout=_PATIENCE_SECONDS).close()
        except (OSError, HTTPException) as error:
            warnings.warn(f"RemoteMonitor: could not post to {self.root}: {error}", stacklevel=2)
