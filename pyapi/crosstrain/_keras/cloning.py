"""Models made again from their configs."""

import json
from collections.abc import Mapping
from typing import Any

from crosstrain._keras.config import custom_object_scope, deserialize, serialize, sharing_objects
from crosstrain._keras.saving import files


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


def model_from_json(json_string: str, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """An untrained model, from what `to_json` wrote in crosstrain or in Keras 3."""
    with custom_object_scope(custom_objects):
        return files.model_from_json(json_string)
