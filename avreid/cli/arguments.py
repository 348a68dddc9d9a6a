"""Sorting a command's words, and checking them before anything slow is imported."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from avreid._internal.storage import user_path
from avreid.config import load_settings
from avreid.errors import SettingsError
from avreid.runtime.registry import check_names

Configs = Annotated[
    list[str] | None,
    typer.Option(
        "--config",
        "-c",
        metavar="PRESET_OR_YAML",
        help="paper, deep or a YAML file. May be repeated.",
    ),
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output", "-o", metavar="PATH", help="Where to write. Default: a new name here."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results in the output.")
]
Pictures = Annotated[
    bool,
    typer.Option("--pictures", help="Store faces and a playable copy with the report."),
]
Method = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: memory. base never adapts.")
]
Save = Annotated[bool, typer.Option("--save", help="Keep what is learned, for next time.")]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Start from the enrolled state, not the saved one.")
]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        metavar="NAME",
        help="Such as kld or kld:rho=slides. May be repeated. See `avreid plugins`.",
    ),
]
Words = list[str] | None

_SETTING = re.compile(r"[A-Za-z_][\w.-]*=")
_PATHS = ("DATA", "RUN", "MEDIA", "SOURCE", "SPEECH")


def words(usage: str) -> Any:
    """All of a command's positional words. Settings may stand anywhere among them."""
    return typer.Argument(
        metavar=f"{usage} [KEY=VALUE]...".strip(),
        show_default=False,
        help="KEY=VALUE overrides a setting.",
    )


def parse(
    usage: str, given: Words, config: Words, methods: Sequence[str] = ()
) -> tuple[list[str], dict[str, Any]]:
    """The positional arguments that `usage` names, and the settings as a verb's keywords."""
    names = usage.split()
    positional: list[str] = []
    overrides: list[str] = []
    for word in given or []:
        is_person = names[len(positional) : len(positional) + 1] == ["PERSON"]
        (overrides if _SETTING.match(word) and not is_person else positional).append(word)
    if len(positional) < sum(not name.startswith("[") for name in names):
        raise SettingsError(
            f"{names[len(positional)].rstrip('.')} is missing. This command takes {usage}."
        )
    if len(positional) > len(names) and not usage.endswith("..."):
        raise SettingsError(
            f"Unexpected argument {positional[len(names)]!r}. Write settings as KEY=VALUE, without"
            " spaces."
        )
    check_names(load_settings(config, overrides), methods)
    for index, word in enumerate(positional):
        name = names[min(index, len(names) - 1)].strip("[].")
        if name in _PATHS and not user_path(word).exists():
            raise SettingsError(f"{name} {word} does not exist. Only local files are read.")
    return positional, {"config": config, "overrides": overrides}
