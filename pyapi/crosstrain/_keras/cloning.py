"""Models made again from their configs."""

import json
from typing import Any

from crosstrain._keras.config import deserialize, serialize, sharing_objects


def clone_model(model: Any) -> Any:
    """A model of the same architecture, with new weights. It is not compiled."""
    with sharing_objects() as custom_objects:
        config = serialize(model)
    classes = {type(member).__name__: type(member) for member in model._family()}
    with sharing_objects():
        return deserialize(config, classes | custom_objects)


def to_json(model: Any) -> str:
    with sharing_objects():
        return json.dumps(serialize(model))
