"""Write `api.md` from the public names and their docstrings: `python docs/write_api.py`."""

import importlib
import inspect
import re
from annotationlib import Format
from pathlib import Path

MODULES = ("", ".color", ".transforms", ".nn", ".data", ".models", ".colors", ".boundaries")
HEAD = """# API reference

Each public name with its arguments and the start of its docstring; `help(NAME)` has the rest. Bad input raises
`hueproof.InputError`. Images are float sRGB in [0, 1], shaped (..., 3, H, W). Angles are degrees, and scores fractions.
"""


def arguments(thing):
    if issubclass(thing if inspect.isclass(thing) else object, Exception) or inspect.isabstract(thing):
        return ""
    signature = inspect.signature(thing, annotation_format=Format.FORWARDREF)
    bare = [part.replace(annotation=part.empty) for part in signature.parameters.values()]
    return str(inspect.Signature(bare)).replace("<factory>", "...")


def entry(name, thing):
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return f"- `{name}`"
    summary = re.sub(r"\s+", " ", (thing.__doc__ or "").split("\n\n")[0]).strip()
    return f"- `{name}{arguments(thing)}`" + (
        f"  \n  {summary}" if summary and not summary.startswith(f"{name}(") else ""
    )


def reference():
    sections = [HEAD]
    for module in (importlib.import_module(f"hueproof{name}") for name in MODULES):
        things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        entries = [
            entry(name, thing) for name, thing in things.items() if not inspect.ismodule(thing) and "Like" not in name
        ]
        sections.append("\n".join([f"## `{module.__name__}`", "", *entries, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
