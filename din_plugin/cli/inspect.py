"""`din inspect`: what a spec makes of its data."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer


def inspect(
    spec: Annotated[str, typer.Argument(help="A spec file, or the name of a shipped spec.")],
    data: Annotated[Path | None, typer.Option(help="The folder with the data files.")] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch missing files from their makers.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show counts, label rates, history lengths, the long tail and every dropped row."""
    from din_plugin.data import prepare

    summary = prepare(spec, data, download=download).summary
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
    else:
        _show(summary)


def _show(summary: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from din_plugin.data.summary import RARE

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{summary['name']}{' (simulated)' if summary['simulated'] else ''}: "
        f"{summary['events']:,} events, {summary['users']:,} users, {summary['items']:,} items"
    )
    for key, lead in (("dropped", "Dropped, "), ("history_only", "Not a sample, "), ("notes", "")):
        for reason, count in summary[key].items():
            console.print(f"{lead}{reason}: {count:,}")
    for key, title in (("splits", "split"), ("histories", "behaviour"), ("features", "feature")):
        if rows := summary[key]:
            headings = [name.replace("_", " ") for name in next(iter(rows.values()))]
            table = Table(title, *headings, box=box.SIMPLE_HEAD)
            for name, row in rows.items():
                table.add_row(name, *(_cell(*pair) for pair in row.items()))
            console.print(table)
    tail = summary["long_tail"]
    console.print(
        f"Long tail: the top tenth of items has {tail['top_tenth_event_share']:.0%} of the events; "
        f"{tail['rare_item_share']:.0%} of items have under {RARE}.\n"
        f"Times read as: {summary['time_format']}\nFingerprint: {summary['fingerprint']}"
    )


def _cell(key: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1%}" if key.endswith(("rate", "share")) else f"{value:.1f}"
    return f"{value:,}" if isinstance(value, int) else value or ""
