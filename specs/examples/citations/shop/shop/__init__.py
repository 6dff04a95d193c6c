"""A very small shop, for answers to cite."""

from shop.cart import Cart, GiftCart
from shop.prices import apply_discount, with_tax

__all__ = ["Cart", "GiftCart", "apply_discount", "with_tax"]
