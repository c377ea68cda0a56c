"""Each kind of bag's reader and writer, which are imported only when needed, since they need the `ros` extra."""

from importlib import import_module
from types import ModuleType

from pccodec.errors import UnsupportedError


def storage(format: str) -> ModuleType:
    """The module with `read(path, name)` and `write(path, part, records)` for one kind of file."""
    name = {"mcap": "mcap_files", "bag": "ros1_files", "db3": "sqlite_files", "folder": "ros2_folders"}[format]
    try:
        return import_module(f"pccodec.collection.bags.{name}")
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"bags need {error.name}: pip install 'pccodec[ros]'") from error
