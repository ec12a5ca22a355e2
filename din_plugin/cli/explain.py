"""`din explain`: a picture of the events that each candidate activates in one user's history."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from din_plugin.cli.options import Data
from din_plugin.cli.outputs import BundlePath, Force, LogPath, require_free
from din_plugin.errors import DinError

if TYPE_CHECKING:
    from din_plugin.serving.explain import Explanation


def explain(
    bundle: BundlePath,
    user: Annotated[str | None, typer.Option(help="A user's id. By default, a test user.")] = None,
    item: Annotated[
        list[str] | None,
        typer.Option(help="A candidate's id; repeat it for more. By default, two that differ."),
    ] = None,
    data: Data = None,
    rows: Annotated[
        str | None,
        typer.Option(help="In place of those three: one user's raw rows, as for `din score`."),
    ] = None,
    log: LogPath = None,
    behaviour: Annotated[str | None, typer.Option(help="By default, the spec's first.")] = None,
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.")] = Path("attention.png"),
    force: Force = False,
) -> None:
    """Draw one user's history under several candidates, with the attention on each event."""
    if rows and (user or item or data):
        raise DinError("--rows names the user and the items. Leave out --user, --item and --data.")
    if log and not rows:
        raise DinError("--log gives the histories of --rows. Add --rows, or use --data.")
    require_free(out, force, inputs=[rows, log])
    from din_plugin.data import prepare
    from din_plugin.serving import explain as explaining
    from din_plugin.serving.bundle import Bundle

    loaded = Bundle.load(bundle)
    if rows:
        shown = explaining.explain_rows(loaded.model, loaded.encoder, rows, log, behaviour)
    else:
        samples = prepare(loaded.encoder.spec, data, encoder=loaded.encoder)
        shown = explaining.explain(loaded.model, samples, user, item or None, behaviour)
    shown.save(out)
    _summarise(shown)
    typer.echo(f"Wrote {out}.")


def _summarise(shown: "Explanation") -> None:
    from din_plugin.serving.picture import printable

    owner = f" of user {printable(shown.user)}" if shown.user else ""
    typer.echo(f"The heaviest of the {len(shown.history)} events{owner}:")
    for title, score, weights in zip(shown.candidates, shown.scores, shown.weights, strict=True):
        typer.echo(f"{printable(title)} (score {score:.2f})")
        for event in (-abs(weights)).argsort(kind="stable")[:3]:
            typer.echo(f"  {weights[event]:6.2f}  {printable(shown.history[event])}")
