from dataclasses import dataclass


@dataclass
class Order:
    number: int
    total: int
    paid: bool = False


def new_order(number: int, prices: list[int]) -> Order:
    if not prices or min(prices) <= 0:
        raise ValueError("an order needs items with positive prices")
    return Order(number, sum(prices))
