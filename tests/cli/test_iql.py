from click.testing import CliRunner

from activedata.cli import main

QUERY = "select x.id, x.size from Storage x where x.id = :id or x.size > :least"


def test_a_query_comes_as_an_argument_a_file_or_input(cli, ad, tmp_path):
    ad.create("storage", "007")
    ad.create("storage", "two\nlines", facts={"size": 5})
    params = "-p", "id=007", "-p", "least:=4"
    table = "X.ID        X.SIZE\n007         -\ntwo\\nlines  5\n"
    assert cli("iql", QUERY, *params).stdout == table
    assert CliRunner().invoke(main, [*cli.before, "iql", *params], input=QUERY).stdout == table
    (file := tmp_path / "query.iql").write_text(QUERY)
    assert cli.rows("iql", "-f", file, *params) == [
        {"x.id": "007", "x.size": None},
        {"x.id": "two\nlines", "x.size": 5},
    ]
    assert cli("iql", "select x from Archive x").stderr == "No rows match.\n"


def test_mistakes_are_pointed_at(cli, tmp_path):
    assert cli.error("iql", "select x from Storge x", status=2).splitlines() == [
        'Error: Line 1, column 15: There is no type "Storge". Did you mean "storage"?',
        "  select x from Storge x",
        "                ^^^^^^",
    ]
    assert '"InvalidQuery"' in cli.error("iql", "select", "--json", status=2)
    assert "is not JSON" in cli.error("iql", QUERY, "-p", "id:=abc", status=2)
    (file := tmp_path / "query.iql").write_bytes(b"select \xff")
    assert "not UTF-8" in cli.error("iql", "-f", file, status=2)
    assert "not both" in cli.error("iql", QUERY, "-f", file, status=2)
