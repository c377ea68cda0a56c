"""What the tests share. setup.cfg puts tests/ on the import path, and leaves the checkout's pccodec off it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
