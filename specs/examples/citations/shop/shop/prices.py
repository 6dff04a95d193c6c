TAX_RATE = 0.2
MAX_DISCOUNT = 0.5


def with_tax(amount):
    return round(amount * (1 + TAX_RATE), 2)


def apply_discount(amount, share):
    return amount * (1 - min(share, MAX_DISCOUNT))
