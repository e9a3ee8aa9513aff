"""Figures as people read them."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes} min {seconds} s" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"
    )


def figure(number: float) -> str:
    """Three significant digits, or a whole number from 100 up."""
    if number >= 100:
        return f"{number:,.0f}"
    return f"{float(f'{number:.3g}'):.6f}".rstrip("0").rstrip(".")


def compact(number: float) -> str:
    """Such as 250k or 1.5M."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if float(f"{number:.3g}") >= size:
            return figure(number / size) + suffix
    return figure(number)


def percent(share: float) -> str:
    """Never rounds to 0% or to 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{min(share, 0.999) if share < 1 else 1:.1%}".replace(".0%", "%")


def money(amount: float) -> str:
    if 0 < amount < 0.001:
        return "<0.001"
    return f"{amount:,.{0 if amount >= 100 else 3 if 0 < amount < 0.1 else 2}f}"
