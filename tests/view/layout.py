"""Finds text that a browser cuts off or draws over other text."""

_FLAWS = """() => {
  const boxes = [], flaws = [], walker = document.createTreeWalker(document.body, 4);
  for (let node; node = walker.nextNode();) {
    const text = node.data.trim().slice(0, 40), parent = node.parentElement;
    if (!text || !parent.checkVisibility() || parent.closest("title, select, .capped")) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    const frame = (parent.closest(".card") || document.documentElement).getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (box.left < frame.left - 1 || box.right > frame.right + 1) flaws.push(`cut off: ${text}`);
      for (const other of boxes) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        if (across > 1 && down > 3 && other.node != node) flaws.push(`${text} over ${other.text}`);
      }
      boxes.push({box, text, node});
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
  return flaws;
}"""


def flaws(page, widths=(1280, 800, 390)):
    """With everything that is folded opened."""
    page.evaluate("document.querySelectorAll('details.fold').forEach(each => each.open = true)")
    found = []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 800})
        found += [f"{width} px, {flaw}" for flaw in page.evaluate(_FLAWS)]
    return found
