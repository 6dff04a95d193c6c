"""Finding the programs that a spec names."""

import os
import shutil
import sys
from pathlib import Path

from evalspec.errors import EvalspecError


def locate(argv: list[str], folder: Path) -> list[str]:
    """With the program's full path: beside the spec, on PATH, or in evalspec's environment."""
    program, *arguments = argv
    if program == "evalspec":
        return [sys.executable, "-P", "-m", "evalspec", *arguments]
    search = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(str(folder / program) if "/" in program else program, path=search)
    if found is None:
        raise EvalspecError(f'there is no program "{program}", or it is not executable')
    return [str(Path(found).absolute()), *arguments]
