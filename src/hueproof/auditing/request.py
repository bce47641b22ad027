"""An audit's arguments as the user would type them, for the commands that it suggests."""

import os
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from hueproof.auditing.options import Options
from hueproof.data import Data, DataLike
from hueproof.models import Model


@dataclass(frozen=True)
class Request:
    """What Python gave as an object is a placeholder in capitals.

    Attributes:
        opening: The options without which another command would get another model, or other pictures or classes.
    """

    model: str
    data: str
    target: str | None
    opening: Mapping[str, object]
    options: Options
    is_hardened: bool

    @classmethod
    def of(cls, model: Model, data: DataLike, to: DataLike | None, options: Options) -> Self:
        return cls(
            model=model.spec or "MODEL",
            data=_as_typed(data, "DATA"),
            target=None if to is None else _as_typed(to, "TARGET"),
            opening={
                **model.load_options,
                **(data.read_options if isinstance(data, Data) else {}),
                "class_map": options.class_map,
                "restrict": options.restrict,
                "device": None if options.device is None else str(options.device),
            },
            options=options,
            is_hardened=model.is_hardened,
        )

    def ranges_of(self, actions: Collection[str]) -> str | None:
        """The ranges that the user set for any of these actions."""
        ranges = self.options.probes.ranges.items()
        return ",".join(f"{name}={low:g}..{high:g}" for name, (low, high) in ranges if name in actions) or None

    def harden(self, **options: object) -> str:
        return self._command("harden", options)

    def audit_again(self, **changes: object) -> str:
        options = self.options
        probes = options.probes
        given = {
            "probes": ",".join(sorted(probes.demanded)) or None,
            "ranges": self.ranges_of(probes.ranges),
            "steps": probes.steps,
            "by": options.by,
            "fail_under": options.fail_under,
            "limit": options.limit,
            "split": options.split,
            "masks": options.masks,
            "segmenter": options.segmenter,
        }
        return self._command("audit", given | changes)

    def _command(self, name: str, options: Mapping[str, object]) -> str:
        words = [f"./{text}" if text.startswith("-") else text for text in (self.model, self.data)]
        for option, value in {"to": self.target, **self.opening, **options}.items():
            if value is not None and value is not False:
                words += _as_words(option, value)
        return shlex.join(["hueproof", name, *words])


def _as_typed(data: DataLike, placeholder: str) -> str:
    if isinstance(data, Data):
        return data.name
    return os.fspath(data) if isinstance(data, str | os.PathLike) else placeholder


def _as_words(option: str, value: object) -> list[str]:
    flag = "--" + option.replace("_", "-")
    if value is True:
        return [flag]
    if isinstance(value, str | int | float | os.PathLike):
        text = str(value)
    elif isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        text = ",".join(map(str, value))
    else:
        text = option.upper()
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]
