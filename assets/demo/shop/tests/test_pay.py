import unittest

from shop.gateway import Gateway
from shop.orders import new_order
from shop.pay import pay


class PayTest(unittest.TestCase):
    def test_the_fee_is_added(self) -> None:
        gateway = Gateway()
        pay(new_order(1, [1000]), gateway)
        self.assertEqual(gateway.charges, [1030])
