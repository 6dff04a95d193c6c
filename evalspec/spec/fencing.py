"""Marks off the text that a judge grades, wherever its prompt prints it."""

from collections.abc import Iterator

from jinja2 import nodes

from evalspec.spec.jinja import through

_TAKERS = (nodes.Macro, nodes.CallBlock)
_NEIGHBOUR = "loop.previtem or loop.nextitem"


def fence_output(tree: nodes.Template, graded: frozenset[str]) -> None:
    """Pass through `_fence` all that is printed and may hold one of these variables' text."""
    tainted, flows = set(graded), list(_flows(tree))
    for macro in tree.find_all(_TAKERS):  # calls are not followed, so all they pass counts
        assert isinstance(macro, _TAKERS)
        tainted |= {argument.name for argument in macro.args} | {"varargs", "kwargs"}
    while new := {name for read, bound in flows if read & tainted for name in bound} - tainted:
        tainted |= new
    for output in list(tree.find_all(nodes.Output)):
        output.nodes = [through("_fence", p) if _names(p) & tainted else p for p in output.nodes]
    for block in list(tree.find_all(nodes.FilterBlock)):
        if _names(block.filter) & tainted:
            block.filter = through("_fence", block.filter)


def _flows(tree: nodes.Template) -> Iterator[tuple[set[str], set[str]]]:
    """For each binding, the names that it reads and those that it sets."""
    for loop in tree.find_all(nodes.For):
        yield _names(loop.iter), _names(loop.target) | {_NEIGHBOUR}
    for assign in tree.find_all(nodes.Assign):
        yield _names(assign.node), _names(assign.target)
    for block in tree.find_all(nodes.AssignBlock):
        if block.filter:
            yield _names(block.filter), _names(block.target)
    for scope in tree.find_all(nodes.With):
        for value, target in zip(scope.values, scope.targets, strict=True):
            yield _names(value), _names(target)


def _names(node: nodes.Node) -> set[str]:
    named = (nodes.Name, nodes.NSRef)
    found = {part.name for part in (node, *node.find_all(named)) if isinstance(part, named)}
    parts = (node, *node.find_all((nodes.Getattr, nodes.Const)))
    words = [getattr(part, "attr", getattr(part, "value", None)) for part in parts]
    peeks = "loop" in found and ("previtem" in words or "nextitem" in words)
    return found | {_NEIGHBOUR} if peeks else found
