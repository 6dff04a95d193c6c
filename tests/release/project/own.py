def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def answer(a, b):
    if a == b:
        raise ValueError("it cannot double")
    return int(a) + int(b)


def table(a: int) -> str:
    """The multiples of a number."""
    return " ".join(str(a * n) for n in range(30))
