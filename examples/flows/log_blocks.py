"""The blocks and functions of failing_services.yml."""

from activedata.flows import Rows, block


@block
def at_level(level: str):
    """The service of each line that has this level."""

    def inner(lines: Rows[str]) -> Rows[str]:
        fields = lines.map(str.split)
        return fields.filter(lambda each: each[1] == level, constants=(level,)).map(lambda each: each[2])

    return inner


def sentence(entry: tuple[str, int]) -> str:
    service, errors = entry
    return f"{service}: {errors}"
