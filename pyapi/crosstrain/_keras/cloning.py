"""A model's architecture as text."""

import json
from typing import Any

from crosstrain._keras.config import serialize, sharing_objects


def to_json(model: Any) -> str:
    with sharing_objects():
        return json.dumps(serialize(model))
