"""Sorting a command's words, and checking them before anything slow is imported."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from avreid._internal.storage import user_path
from avreid.config import load_settings
from avreid.data.names import names_by_label, read_names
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
    usage: str, given: Words, config: Words, methods: Sequence[str] = (), *, made: str = ""
) -> tuple[list[str], dict[str, Any]]:
    """The positional arguments that `usage` names, and the settings as a verb's keywords.

    The argument called `made` is a path that need not exist yet.
    """
    names = usage.split()
    positional: list[str] = []
    overrides: list[str] = []
    for word in given or []:
        is_person = names[len(positional) : len(positional) + 1] == ["PERSON"]
        (overrides if _SETTING.match(word) and not is_person else positional).append(word)
    if len(positional) < sum(not name.startswith("[") for name in names):
        raise SettingsError(
            f"{names[len(positional)].rstrip('.')} is missing. This command takes `{usage}`."
        )
    if len(positional) > len(names) and not usage.endswith("..."):
        raise SettingsError(
            f"Unexpected argument {positional[len(names)]!r}. Write settings as KEY=VALUE, without"
            " spaces."
        )
    check_names(load_settings(config, overrides), methods)
    for index, word in enumerate(positional):
        name = names[min(index, len(names) - 1)].strip("[].")
        if name in _PATHS and name != made and not user_path(word).exists():
            raise SettingsError(f"{name} {word} does not exist. Only local files are read.")
    return positional, {"config": config, "overrides": overrides}


def parse_enrolment(
    given: Words,
    config: Words,
    people: str | None,
    output: str | None,
    name: Words,
    names: str | None,
) -> tuple[str, dict[str, Any]]:
    """RUN, and the keywords for whichever of the three ways to enrol is meant."""
    if (output is not None) != bool(name or names):
        raise SettingsError("--from OUT goes with --name stranger-1=alice, or with --names FILE.")
    if people is None and output is None:
        (run, person, *media), settings = parse("RUN PERSON MEDIA...", given, config, made="RUN")
        return run, settings | {"person": person, "media": media}
    positional = [word for word in given or [] if not _SETTING.match(word)]
    if (people is not None and output is not None) or len(positional) > 1:
        raise SettingsError(
            "Give just one of PERSON MEDIA..., --people DATA and --from OUT, after RUN. Repeat"
            " --name for each stranger, and put quotes around a name with spaces."
        )
    [run], settings = parse("RUN", given, config, made="RUN")
    if not user_path(path := people or output or "").exists():
        raise SettingsError(f"{path} does not exist. Only local files are read.")
    if people is not None:
        return run, settings | {"people": people}
    pairs = read_names(user_path(names)) if names else []
    for word in name or []:
        label, equals, person = word.partition("=")
        if not equals:
            raise SettingsError(f"Write --name as in stranger-1=alice; got {word!r}.")
        pairs.append((label, person))
    return run, settings | {"from_output": output, "names": names_by_label(pairs)}
