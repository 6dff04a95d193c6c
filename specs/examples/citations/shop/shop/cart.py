from shop.prices import apply_discount, with_tax


class EmptyCart(Exception):
    pass


class Cart:
    def __init__(self, discount=0.0):
        self.lines = {}
        self.discount = discount

    def add_item(self, name, price):
        self.lines[name] = self.lines.get(name, 0) + price

    def subtotal(self):
        return sum(self.lines.values())

    def check_out(self):
        if not self.lines:
            raise EmptyCart
        return with_tax(apply_discount(self.subtotal(), self.discount))


class GiftCart(Cart):
    WRAPPING_FEE = 3

    def subtotal(self):
        return super().subtotal() + self.WRAPPING_FEE
