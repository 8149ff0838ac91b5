def sale(line: str) -> tuple[str, int]:
    *_, fruit, number = line.split()
    return fruit, int(number)


def is_large(entry):
    return entry[1] > 2


def noted(seen, number):
    seen.append(number)
    return sorted(seen)


def merged(one, other):
    return sorted(one + other)


def numbered(records):
    return enumerate(records, 1)


def check(record):
    assert record[1] > 0
