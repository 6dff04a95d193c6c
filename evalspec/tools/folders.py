"""The folders behind a spec's `sources`, scenario by scenario."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError, SpecError
from evalspec.spec.declarations import Source, Spec
from evalspec.spec.templates import RenderError
from evalspec.spec.variables import without_secrets
from evalspec.values import clean, to_json, to_text


class Folders:
    """Each origin is fetched when it is first asked for."""

    def __init__(self, spec: Spec) -> None:
        self._sources, self._vars = spec.sources, spec.vars
        self._fetched: dict[tuple[str, str], tuple[dict[str, str], Path]] = {}

    def of(self, scenario: dict[str, Any]) -> dict[str, str]:
        return {name: str(self._fetch(source, scenario)) for name, source in self._sources.items()}

    def _fetch(self, source: Source, scenario: dict[str, Any]) -> Path:
        from evalspec.tools.sources import fetch

        try:
            rendered = source.origin.render({"scenario": scenario, "vars": self._vars})
            origin = {key: to_text(value) for key, value in rendered.items()}
            if (key := (source.name, to_json(origin))) not in self._fetched:
                self._fetched[key] = (origin, fetch(origin, source.folder))
        except (EvalspecError, RenderError) as error:
            raise SpecError.at(source.where, clean(f"sources.{source.name}: {error}")) from None
        return self._fetched[key][1]

    def hashes(self, scenarios: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Fetch all that these scenarios need; give a row of the `sources` table for each."""
        if not self._sources:
            return []
        from evalspec.tools.sources import tree_hash

        for scenario in scenarios:
            self.of(scenario)
        return [
            {"name": name, "origin": without_secrets(origin), "hash": tree_hash(folder)}
            for (name, _), (origin, folder) in self._fetched.items()
        ]
