"""A Sphinx extension that fills in the appendix's generated parts.

<!-- notebooks -->                        a table of the notebooks, with links and run times
<!-- reference helpers.policy: a b c -->  the signatures and docstrings of those names
"""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from helpers import datasets


def notebooks(root: Path) -> str:
    repository = yaml.safe_load((root / "_config.yml").read_text())["repository"]
    parts = yaml.safe_load((root / "_toc.yml").read_text())["parts"]
    seconds = datasets.stored_table("speed_chapters").set_index("chapter")["seconds"]
    rows = ["| Chapter | Seconds | Notebook |", "|---|--:|---|"]
    for entry in (entry for part in parts for entry in part["chapters"]):
        name = Path(entry["file"]).name
        if name[0].isdigit():
            links = [f"{{download}}`Download <{name}.ipynb>`"]
            if repository["url"]:
                project = repository["url"].removeprefix("https://github.com/")
                path = f"github/{project}/blob/{repository['branch']}/book/{name}.ipynb"
                links += [f"[Colab](https://colab.research.google.com/{path})"]
                links += [f"[nbviewer](https://nbviewer.org/{path})"]
            time = f"{seconds[name]:.0f}" if name in seconds else ""
            rows.append(f"| [{entry['title']}]({name}.ipynb) | {time} | {', '.join(links)} |")
    return "\n".join(rows)


def signature(name: str, function: Any) -> str:
    """The call with its defaults. Type annotations would bury them."""
    given = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty, default=... if each.name == "sweep" else each.default)
        for each in given.parameters.values()
        if each.name != "self"
    ]
    return name + str(inspect.Signature(plain)).replace("Ellipsis", "...")


def members(kind: type) -> Iterator[str]:
    """A class's fields, with their comments, and its documented properties and methods."""
    source = inspect.getsource(kind)
    for field, comment in re.findall(r"^    ([a-z]\w*): .*  # (.*)$", source, re.MULTILINE):
        yield f"`.{field}`\n: {comment[0].upper()}{comment[1:]}."
    for name, member in vars(kind).items():
        is_property = isinstance(member, property | cached_property)
        # scikit-learn adds methods of its own to an estimator's class.
        if name[0] != "_" and f"def {name}(" in source and member.__doc__:
            call = name if is_property else signature(name, getattr(kind, name))
            yield f"`.{call}`\n: " + inspect.cleandoc(member.__doc__).replace("\n", "\n  ")


def reference(module: str, names: list[str]) -> Iterator[str]:
    for name in names:
        thing = getattr(import_module(module), name)
        yield f"### `{name}`"
        if not inspect.isclass(thing):
            yield f"`{signature(name, thing)}`"
        yield inspect.cleandoc(thing.__doc__)
        if inspect.isclass(thing):
            yield from members(thing)


def fill_in(app: Any, page: str, source: list[str]) -> None:
    text = re.sub("<!-- notebooks -->", lambda _: notebooks(Path(app.srcdir)), source[0])
    source[0] = re.sub(
        r"<!-- reference ([\w.]+): ([\w\s]+) -->",
        lambda match: "\n\n".join(reference(match[1], match[2].split())),
        text,
    )


def setup(app: Any) -> dict[str, bool]:
    app.connect("source-read", fill_in)
    return {"parallel_read_safe": True}
