"""The files that `evalspec init` writes."""

import json
from pathlib import Path

from evalspec.errors import EvalspecError
from evalspec.spec.structure import spec_schema

_SCHEMA = "evalspec.schema.json"
_PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the checkout's quickstart and logs.
_SPECS = _PACKAGE / "starter" if (_PACKAGE / "starter").exists() else _PACKAGE.parent / "specs"
_LOGS = _SPECS / "logs" if (_SPECS / "logs").exists() else _PACKAGE.parent / "logs"


def write_starter(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. Only the generated schema is ever replaced."""
    spec, data = (
        (_SPECS / n).read_text("utf-8") for n in ("quickstart.yaml", "data/quickstart.csv")
    )
    editor = {"yaml.schemas": {f"./{_SCHEMA}": "specs/*.yaml"}}
    files = {
        "specs/quickstart.yaml": f"# yaml-language-server: $schema=../{_SCHEMA}\n{spec}",
        "specs/data/quickstart.csv": data,
        "results/.gitignore": "*\n!.gitignore\n",
        ".vscode/settings.json": json.dumps(editor, indent=2) + "\n",
        _SCHEMA: json.dumps(spec_schema(), indent=2) + "\n",
    }
    if not (folder / "logs").exists():  # they must not be mixed with the user's own
        logs = sorted(_LOGS.glob("*/*.json*"))
        files |= {f"logs/{path.relative_to(_LOGS)}": path.read_text("utf-8") for path in logs}
    written = {}
    for name, text in files.items():
        path = folder / name
        written[path] = name == _SCHEMA or not path.exists()
        try:
            if written[path]:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
        except OSError as error:
            raise EvalspecError(f"cannot write {path}: {error.strerror}") from None
    return written
