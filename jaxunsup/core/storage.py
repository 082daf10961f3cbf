"""Saving and loading: one safetensors file, whose metadata describes the object in JSON."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import safetensors
from safetensors.numpy import save as serialize

from jaxunsup.core.encoding import Encoder, decode, match_own

FORMAT = 1
"""The version of the format. A change to any stored class needs a new one, and a migration."""


def save(path: str | os.PathLike[str], obj: Any) -> None:
    """Write a model, result or training state, or any nest of those and of arrays, to one file.

    The file appears whole or not at all, so a crash or a full disk leaves an older one as it was.
    It holds no code: a user's own functions and classes are only named.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/result.safetensors", {"answer": (4, 2)})
    ...     load(f"{folder}/result.safetensors")
    {'answer': (4, 2)}
    """
    encoder = Encoder()
    tree = json.dumps(encoder(obj), separators=(",", ":"))
    metadata = {"jaxunsup": str(FORMAT), "tree": tree, "own": json.dumps(encoder.own_names)}
    _write_atomically(Path(path).expanduser().resolve(), serialize(encoder.arrays, metadata))


def load(path: str | os.PathLike[str], *own: Any) -> Any:
    """What `save` wrote. It imports and runs nothing that the file names.

    `own` are the functions, optimizers and classes of yours that the object held, which are matched
    by name. The error lists any that are missing.
    """
    path = Path(path).expanduser()
    path.open("rb").close()  # Python names the cause, such as a folder or a lack of permission.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata.get("jaxunsup", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is truncated, or is not a file of jaxunsup.save ({error})."
        ) from None
    try:
        tree, names = json.loads(metadata["tree"]), json.loads(metadata["own"])
        return decode(tree, arrays, match_own(names, own))
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} is damaged, or names something that jaxunsup does not have ({error!r})."
        ) from error


def _check_format(path: Path, version: str) -> None:
    if not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not one of jaxunsup.save.")
    if int(version) > FORMAT:
        raise ValueError(
            f"{path} has format {version}, but this jaxunsup reads up to {FORMAT}; upgrade it."
        )


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
