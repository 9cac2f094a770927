"""Markdown tables, printed a row at a time."""


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    show(*titles)
    show(*["---"] * len(titles))
