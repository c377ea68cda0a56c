"""`pccodec info`"""

import json

import click

from pccodec.cli import options
from pccodec.cli.console import show_table
from pccodec.cli.streams import shown, vpc_input
from pccodec.container import describe
from pccodec.errors import naming


@click.command()
@click.argument("source", metavar="IN.vpc")
@options.as_json
def info(source: str, as_json: bool) -> None:
    """Describe a .vpc file without decoding it."""
    with naming(shown(source, "standard input")):
        facts = describe.info(vpc_input(source))
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    promise = {"rate": "lossy, to a rate", "error": f"within {facts['max_error']}", "lossless": "lossless"}
    rows: dict[str, object] = {
        "format": f"version {facts['version']}, {facts['weights']} weights",
        "points": f"{facts['points']:,} ({facts['coordinates']})",
        "size": f"{facts['bytes']:,} bytes" + (f", {facts['bpp']:.4g} bpp" if facts["bpp"] else ""),
        "promise": f"{promise[facts['promise']]}, {'order kept' if facts['order_kept'] else 'any order'}",
        "tiles": f"{facts['tiles']:,}" + (f" ({facts['mode']})" if facts["mode"] else ""),
    }
    rows |= {name: f"{size:,} bytes" for name, size in facts["parts"].items()}
    for field in facts["fields"]:
        columns = f" x {field['columns']}" if field["columns"] > 1 else ""
        size = f"{field['bytes']:,} bytes" if field["bytes"] else "no bytes of its own"
        rows[f"  {field['name']}"] = f"{field['type']}{columns}, {size}"
    show_table(rows)
