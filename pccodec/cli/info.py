"""`pccodec info`"""

import json
from collections import Counter
from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.console import printable, show_table
from pccodec.cli.streams import shown, vpc_input
from pccodec.errors import naming
from pccodec.format import describe
from pccodec.format.recording import time_text


@click.command()
@click.argument("source", metavar="IN.vpc")
@click.option("--names", is_flag=True, help="List an archive's clouds and other files too.")
@options.as_json
def info(source: str, names: bool, as_json: bool) -> None:
    """Describe a .vpc file or shards without decoding."""
    with naming(shown(source, "standard input")):
        facts = describe.info(vpc_input(source), names=names)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    promise = {"rate": "lossy, to a rate", "error": f"within {facts['max_error']}", "lossless": "lossless"}
    promise["tolerance"] = "exact points, fields within their tolerances"
    rows: dict[str, object] = {
        "format": f"version {facts['version']}, {facts['weights']} weights",
        "points": f"{facts['points']:,} ({facts['coordinates']})",
        "size": f"{facts['bytes']:,} bytes" + (f", {facts['bpp']:.4g} bpp" if facts["bpp"] else ""),
        "promise": f"{promise[facts['promise']]}, {'order kept' if facts['order_kept'] else 'any order'}",
    }
    if bounds := facts.get("bounds"):
        digits = 7 if facts["coordinates"] == "float32" else 12
        rows["bounds"] = ", ".join(
            f"{axis} {low:.{digits}g} to {high:.{digits}g}" for axis, low, high in zip("xyz", bounds, bounds[3:])
        )
    if facts.get("crs"):
        rows["coordinate system"] = facts["crs"]
    if values := facts.get("values"):
        rows["values"] = ", ".join(f"{name} = {value!s:.60}" for name, value in values.items())
    if "frames" in facts:
        rows |= _recording_rows(facts)
    elif "clouds" in facts:
        rows["archive"] = f"{facts['clouds']:,} clouds, {'named' if facts['named'] else 'with no names'}"
        if "shards" in facts:
            rows["shards"] = "; ".join([f"{facts['shards']:,}", *facts["missing"]])
        if facts.get("other_files"):
            rows["other files"] = f"{facts['other_files']:,}"
        if facts.get("byte_for_byte"):
            rows["restores"] = "every file byte for byte"
    else:
        rows["tiles"] = f"{facts['tiles']:,}" + (f" ({facts['mode']})" if facts["mode"] else "")
    if kinds := Counter(facts.get("recognised", ())):
        phrases = (f"{words} ({count:,} of {kinds.total():,} tiles)" for words, count in kinds.most_common())
        rows["recognised"] = "; ".join(phrases if len(kinds) > 1 else kinds)
    rows |= {name: f"{size:,} bytes" for name, size in facts["parts"].items()}
    for field in facts["fields"]:
        columns = f" x {field['columns']}" if field["columns"] > 1 else ""
        size = f", {field['bytes']:,} bytes" if field.get("bytes") else ", no bytes of its own" * ("bytes" in field)
        within = f", within {bound:g}" if (bound := facts["tolerance"].get(field["name"])) else ""
        rows[f"  {field['name']}"] = f"{field['type']}{columns}{size}{within}"
    show_table(rows)
    if facts.get("topics"):
        click.echo("topics")
        show_table({f"  {topic['name']} ({topic['type']})": _topic_text(topic) for topic in facts["topics"]})
    for index, name in enumerate(facts.get("names") or ()):
        click.echo(printable(f"{index:7}  {name}"))
    for name in facts.get("files", ()):
        click.echo(printable(f"{'-':>7}  {name}"))


def _recording_rows(facts: dict[str, Any]) -> dict[str, object]:
    origin = {None: "from a recorder", "folder": "of a ROS 2 bag folder"}.get(
        facts["bag"], f"of a .{facts['bag']} file"
    )
    rows: dict[str, object] = {
        "recording": origin + ", which did not close it" * (not facts["closed"]),
        "frames": f"{facts['frames']:,}, {facts['key_frames']:,} of them key frames",
    }
    return rows | ({} if facts["start"] is None else {"times": _span(facts)})


def _topic_text(topic: dict[str, Any]) -> str:
    parts = [f"{topic['messages']:,} message{'s' * (topic['messages'] != 1)}"]
    parts += [f"{topic['frames']:,} as frames of {topic['bytes']:,} bytes"] * bool(topic["frames"])
    return ", ".join(parts + ([_span(topic)] if topic["messages"] else []))


def _span(facts: dict[str, Any]) -> str:
    return f"{time_text(facts['start'])} to {time_text(facts['end'])} ({(facts['end'] - facts['start']) / 1e9:.3f} s)"
