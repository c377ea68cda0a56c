"""Pictures of clouds and of what coding does to them. Still ones need matplotlib, which is an extra."""

from importlib.util import find_spec

from pccodec.errors import UnsupportedError


def require_extra(extra: str, library: str) -> None:
    if find_spec(library) is None:
        raise UnsupportedError(f"drawing this needs {library}: pip install 'pccodec[{extra}]'")
