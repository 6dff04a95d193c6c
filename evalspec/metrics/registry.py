"""The metrics and checks that a spec can use: built in, installed, and its own."""

import importlib
from collections.abc import Iterable

from evalspec.errors import Location, Problem, describe
from evalspec.plugins import Registry, import_user_module, installed_plugins
from evalspec.spec.declarations import Declared

_BUILT_IN = ("evalspec.metrics.text", "evalspec.metrics.sets", "evalspec.metrics.tool_use")


def load_registry(plugins: Iterable[Declared] = ()) -> tuple[Registry, list[Problem]]:
    registry, problems = Registry(), []
    for name in (*_BUILT_IN, *installed_plugins()):
        try:
            registry.add([importlib.import_module(name)])
        except Exception as error:
            problems.append(Problem(Location(name), f"this plugin broke: {describe(error)}"))
    for plugin in plugins:
        try:
            registry.add([import_user_module(plugin.name, plugin.folder)])
        except (Exception, SystemExit) as error:
            message = f'cannot load the plugin "{plugin.name}": {describe(error)}'
            problems.append(Problem(plugin.where, message))
    return registry, problems
