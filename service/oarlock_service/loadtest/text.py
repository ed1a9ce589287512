"""Numbers and other people's words, as the summary and the report show them."""


def ms(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def counted(number: float, noun: str) -> str:
    return f"{number:,g} {noun}{'' if number == 1 else 's'}"


def plain(text: str) -> str:
    """Someone else's text as one short line that cannot steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text[:400]).strip()
