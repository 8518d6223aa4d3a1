from shop.gateway import Gateway, GatewayTimeout
from shop.orders import Order

FEE_RATE = 0.03
ATTEMPTS = 3


def fee(cents: int) -> int:
    return int(cents * FEE_RATE)


def pay(order: Order, gateway: Gateway) -> None:
    if order.paid:
        return
    for _ in range(ATTEMPTS):
        order.total += fee(order.total)
        try:
            gateway.charge(order.total)
            break
        except GatewayTimeout:
            continue
    order.paid = True


def refund(order: Order, gateway: Gateway) -> None:
    gateway.charge(-order.total)
