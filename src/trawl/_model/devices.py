"""What a page is shown on."""

import enum


class Device(enum.StrEnum):
    DESKTOP = "desktop"
    TABLET = "tablet"
    MOBILE = "mobile"

    @property
    def viewport(self) -> tuple[int, int]:
        return {"desktop": (1280, 720), "tablet": (820, 1180), "mobile": (390, 844)}[self]

    @property
    def is_handheld(self) -> bool:
        return self is not Device.DESKTOP

    def user_agent(self, on_desktop: str) -> str:
        """Sites know a tablet by "Android", and a phone by that and "Mobile"."""
        if not self.is_handheld:
            return on_desktop
        platform = "Linux; Android 10; K"
        start, _, rest = on_desktop.partition("(")
        if rest.startswith("compatible"):
            return f"{start}({platform}{'; Mobile' * (self is Device.MOBILE)}) ({rest}"
        products = rest.partition(")")[2]
        if self is Device.MOBILE:
            products = products.replace(" Safari/", " Mobile Safari/")
        return f"{start}({platform}){products}"
