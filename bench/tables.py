"""Markdown tables."""


def table(header: list[str], rows: list[list[str]], rule: str = "---") -> str:
    """`rule` aligns every column but the first."""
    lines = [header, ["---", *[rule] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
