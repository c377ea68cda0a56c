import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")
# Otherwise a test's `python -c` would import the checkout from the working folder, not the installed package.
os.environ["PYTHONSAFEPATH"] = "1"


@pytest.fixture
def tile_points():
    """Call it with a number to make tiles that small until the test ends."""
    from support.patching import small_tiles

    with ExitStack() as stack:
        yield lambda points: stack.enter_context(small_tiles(points))
