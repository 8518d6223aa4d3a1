class GatewayTimeout(Exception):
    """No answer came. The charge may or may not have been made."""


class Gateway:
    def __init__(self, timeouts: int = 0) -> None:
        self.timeouts = timeouts
        self.charges: list[int] = []

    def charge(self, cents: int) -> None:
        if self.timeouts > 0:
            self.timeouts -= 1
            raise GatewayTimeout
        self.charges.append(cents)
