"""Markdown tables, printed a row at a time."""


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    show(*titles)
    show(*["---"] * len(titles))


def print_table(header, rows) -> None:
    heading(*header)
    for row in rows:
        show(*(f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row))
