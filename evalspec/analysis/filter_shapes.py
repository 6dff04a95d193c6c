"""What each Jinja filter makes of a shape."""

from jinja2 import nodes
from msgspec.structs import replace

from evalspec.analysis.shapes import ANY, OPEN, Kind, Shape, derived, list_of, merge
from evalspec.spec.jinja import GUARDS

_KEEP_ELEMENTS = ("list", "select", "reject", "selectattr", "rejectattr", "sort", "unique",
                  "difference", "intersect", "shuffle", "sample")  # fmt: skip
_PICK_ONE = ("first", "last", "min", "max", "majority")
_NAME_A_FIELD = ("pluck", "key_by", "selectattr", "rejectattr", "groupby", "sum")
_GIVE: dict[str, Kind] = {
    **dict.fromkeys(("int", "float", "abs", "round", "wordcount"), "number"),
    **dict.fromkeys(("join", "string", "tojson", "lower", "upper", "trim", "replace"), "text"),
}


def attribute_of(node: nodes.Filter) -> tuple[str | None, bool]:
    """The field that the filter reads of each element, if any, and whether it may be absent."""
    options = {str(keyword.key): keyword.value for keyword in node.kwargs}
    named = node.args[0] if node.name in _NAME_A_FIELD and node.args else options.get("attribute")
    if not isinstance(named, nodes.Const) or not isinstance(named.value, str) or "," in named.value:
        return None, False
    tests = [arg.value for arg in node.args[1:2] if isinstance(arg, nodes.Const)]
    return named.value, "default" in options or any(test in GUARDS for test in tests)


def element_of(name: str, holder: Shape) -> Shape:
    """Jinja's filters go through a mapping's keys; these three go through its values."""
    return holder.member if name in ("pluck", "key_by", "majority") else holder.iterated


def filtered(name: str, holder: Shape, part: Shape | None, given: list[Shape]) -> Shape:
    """`part` is the field that the filter reads of each element, and `given` its arguments."""
    each, extra = element_of(name, holder), derived("any", given).origins
    if name in ("default", "d"):
        blank = not given or (given[0].kind in ("text", "number") and holder.kind != "none")
        return holder.plus(extra) if blank else merge([holder, given[0]])
    if name in _KEEP_ELEMENTS or (name == "map" and part):
        element = part if part and name == "map" else each
        return list_of(element, holder.origins | extra | (part or ANY).taint)
    if name == "pluck" and part:
        if holder.kind == "object":
            return replace(holder, fields=dict.fromkeys(holder.fields, part))
        return replace(holder, element=part, fields={}) if holder.element else part
    if name == "key_by":
        return Shape("mapping", element=each, origins=(part or ANY).taint)
    if name in _PICK_ONE:
        return each.plus(extra | (part or ANY).taint)
    if name == "reverse" and holder.kind == "list":
        return holder
    if name in ("length", "count") and holder.kind in ("list", "mapping", "object"):
        return Shape("number", origins=holder.origins | (holder.taint - {OPEN}))
    if name in ("items", "dictsort"):
        return entries(holder, "items")
    if name == "flatten":
        return list_of(_innermost(holder.member))
    if name == "union" and given:
        return list_of(merge([each, given[0].iterated]))
    return derived(_GIVE.get(name, "any"), [part or holder, *given])


def entries(holder: Shape, which: str) -> Shape:
    """What a mapping's `keys`, `values` or `items` gives."""
    pair = Shape("any", {"0": holder.iterated, "1": holder.member}, element=holder.member)
    return list_of({"keys": holder.iterated, "values": holder.member, "items": pair}[which])


def _innermost(shape: Shape) -> Shape:
    return _innermost(shape.member) if shape.kind == "list" else shape
