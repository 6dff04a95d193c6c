"""Writes the reference pages from the spec's JSON Schema, the commands and the store's layout."""

from collections.abc import Iterator
from pathlib import Path

import click

from evalspec.cli import main
from evalspec.spec.structure import spec_schema
from evalspec.store.schema import LAYOUT
from evalspec.values import to_text

NOTICE = "<!-- Written by `make docs`. Edit its source, not this page. -->"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


def kind(schema: dict, definitions: dict) -> str:
    name = schema.get("$ref", "").rpartition("/")[2]
    if "description" in definitions.get(name, {}):
        return f"[{name}](#{name})"
    schema = definitions.get(name, {}) | schema
    for key, holder in (("items", "list"), ("additionalProperties", "mapping")):
        if isinstance(inner := schema.get(key), dict) and "[" in kind(inner, definitions):
            return f"{holder} of {kind(inner, definitions)}"
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    types = schema.get("type", "any")
    words = {"string": "text", "array": "list", "object": "mapping"}
    return " or ".join(words.get(t, t) for t in ([types] if isinstance(types, str) else types))


def spec_page() -> Iterator[str]:
    root = spec_schema()
    yield "# Spec keys"
    yield "`evalspec schema` prints the JSON Schema behind this page."
    for name, schema in {"Top level": root, **root["$defs"]}.items():
        if "description" in schema:
            rows = [
                [
                    f"`{key}`" + (" (required)" if key in schema.get("required", ()) else ""),
                    kind(part, root["$defs"]),
                    part.get("description", "")
                    + (f" Default: `{to_text(part['default'])}`." if "default" in part else ""),
                ]
                for key, part in schema["properties"].items()
            ]
            yield from (
                f"## {name}",
                schema["description"],
                table(["Key", "Type", "Meaning"], rows),
            )


def commands_page() -> Iterator[str]:
    root = click.Context(main, info_name="evalspec", terminal_width=96, **main.context_settings)
    yield from ("# Commands", f"```text\n{main.get_help(root)}\n```")
    yield "Results go to stdout; progress and errors go to stderr. `EVALSPEC_DB` stands for `--db`."
    for name, command in main.commands.items():
        context = click.Context(command, root, info_name=name)
        yield from (f"## {name}", f"```text\n{command.get_help(context)}\n```")


def tables_page() -> Iterator[str]:
    yield from ("# Tables", "The [SQL cookbook](../sql.md) shows them in use.")
    for name, entry in LAYOUT.items():
        yield from (f"## {name}", ("A view. " if "view" in entry else "") + entry["about"])
        parts = [
            (column, *text.partition(" ")) for column, text in entry.get("columns", {}).items()
        ]
        if rows := [[f"`{column}`", type_, about] for column, type_, _, about in parts]:
            yield table(["Column", "Type", "Meaning"], rows)


def pages() -> dict[Path, str]:
    made = {"spec": spec_page(), "commands": commands_page(), "tables": tables_page()}
    return {
        Path(__file__).with_name(f"{name}.md"): "\n\n".join([NOTICE, *blocks]) + "\n"
        for name, blocks in made.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
