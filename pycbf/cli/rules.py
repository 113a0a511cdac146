"""The flags for the arguments that every ranked list takes."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from pycbf.cli.options import comma_list, json_option


def list_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=f"{metavar},...", help=help_text)


K = Annotated[int, typer.Option("-k", metavar="N", help="How many items.")]
Filter = Annotated[Any, json_option("Conditions on the items' columns.")]
Among = Annotated[str | None, list_option("ITEM", "Rank only these items.")]
Exclude = Annotated[str | None, list_option("ITEM", "Leave these items out.")]
Boost = Annotated[Any, json_option("Additions to some items' scores.")]
Diversity = Annotated[float | None, typer.Option(metavar="0..1", help="Trade score for variety.")]
MaxPer = Annotated[Any, json_option("The most items for each value of a column.")]
Skip = Annotated[int | None, typer.Option(metavar="N", help="Start after this many items.")]
IncludeSeen = Annotated[bool, typer.Option("--include-seen", help="Allow seen items.")]
Strategy = Annotated[str | None, typer.Option(metavar="NAME", help="Use another strategy.")]
Exact = Annotated[bool, typer.Option("--exact", help="Score the whole catalogue.")]
Tenant = Annotated[str | None, typer.Option(metavar="ID", help="The tenant, where there are any.")]


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The rules among a command's parameters, as the Python API takes them."""
    as_they_are = ("filter", "boost", "diversity", "max_per", "skip", "strategy", "tenant")
    return (
        {name: flags[name] for name in as_they_are}
        | {name: comma_list(flags[name]) for name in ("among", "exclude")}
        | {name: flags[name] or None for name in ("include_seen", "exact")}
    )
