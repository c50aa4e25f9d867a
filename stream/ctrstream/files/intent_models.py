"""Reading a model file of `ctronline intent train`."""

from pathlib import Path

from ctronline.errors import InputError
from ctronline.intent import IntentModel, model_from_bytes

_MAX_MODEL_BYTES = 4 << 30  # Some 50 million queries.


def read_intent_model(path: Path) -> IntentModel:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_MODEL_BYTES:
            raise InputError(f"This is not a file of up to {_MAX_MODEL_BYTES >> 30} GiB. Name a model file.")
        return model_from_bytes(path.read_bytes())
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
