"""The metrics and checks that a spec can use: built in, installed, and its own."""

import importlib
import sys
from collections.abc import Iterable

from evalspec.errors import Location, Problem
from evalspec.plugins import (
    MetricFunction,
    Registry,
    describe_in_plugin,
    import_user_module,
    installed_plugins,
    modules_of,
)
from evalspec.spec.declarations import Declared


def load_registry(plugins: Iterable[Declared] = ()) -> tuple[Registry, list[Problem]]:
    """A spec's plugin may replace a built-in or an installed metric, but not another plugin's."""
    registry, problems = Registry(), []
    registry.add(modules_of("evalspec.metrics"))
    for name in installed_plugins():
        try:
            registry.add([importlib.import_module(name)])
        except Exception as error:
            message = f"this installed plugin broke: {describe_in_plugin(error)}"
            problems.append(Problem(Location(name), message))
    owners: dict[str, str] = {}
    for plugin in plugins:
        before = dict(registry.metrics)
        try:
            registry.add([import_user_module(plugin.name, plugin.folder)])
        except (Exception, SystemExit) as error:
            message = f'cannot load the plugin "{plugin.name}": {describe_in_plugin(error)}'
            problems.append(Problem(plugin.where, message))
        for name, entry in registry.metrics.items():
            was = before.get(name)
            if entry is not was and name in owners and was and _file(was) != _file(entry):
                message = f'the plugins "{owners[name]}" and "{plugin.name}" both define "{name}"'
                problems.append(Problem(plugin.where, message))
            elif entry is not was:
                owners[name] = plugin.name
    return registry, problems


def _file(entry: MetricFunction) -> str | None:
    """One plugin may import another, which gives the same function a second time."""
    return getattr(sys.modules.get(entry.function.__module__), "__file__", None)
