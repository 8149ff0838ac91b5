import pytest

from activedata import InvalidInput

CSV = "USING CSVExcelStorage(',', 'YES_MULTILINE', 'NOCHANGE', 'SKIP_INPUT_HEADER')"
TYPED = f"A = LOAD 'x*' {CSV} AS (id:int, name:chararray, net_sum:double); DUMP A;"
TEXTS = f"A = LOAD 'x*' {CSV} AS (name, city); DUMP A;"
TITLES = ["", "\n", ",,\r\n \n", "Orders\n", "Orders,,\n,,\n", '"Orders\nof May",,\n', "2024\n", "Name\n"]


@pytest.mark.parametrize("title", [*TITLES, "Orders, May\nMade:,today,\n"])
def test_titles_and_empty_rows_above_a_header_change_nothing(pig, title):
    assert pig(TYPED, x=f"{title}ID,Name,Net sum\n1,ann,2\nx,bo,3\n") == ["(1,ann,2.0)", "(,bo,3.0)"]
    assert [line for line, _ in pig.misfits] == [title.count("\n") + 3]
    with pytest.raises(InvalidInput, match='schema has "name" in another place'):
        pig(TYPED, x=f"{title}ID,Net sum,Name\n1,3,4\n")


@pytest.mark.parametrize(
    "header", ["No,Who,Total", "\nNo,Who,Total", "0,1,2", ",0,1", ",Who,", "id,2023,2024", "group,,"]
)
def test_a_header_need_not_have_the_names_of_the_schema(pig, header):
    assert pig(TYPED, xa=f"{header}\n1,ann,2\n", xb=f"{header}\n3,bo,4\n") == ["(1,ann,2.0)", "(3,bo,4.0)"]
    assert not pig.misfits


@pytest.mark.parametrize("header", ["id,name,net_sum", "No,Who,Total"])
def test_a_later_file_with_no_header_loses_no_record(pig, header):
    printed = pig(TYPED, xaa=f"{header}\n1,ann,10\n", xab="2,name,500\n3,cy,1\n", xac="4,di,n/a\n", xad="")
    assert printed == ["(1,ann,10.0)", "(2,name,500.0)", "(3,cy,1.0)", "(4,di,)"]


@pytest.mark.parametrize(
    ("script", "files", "told"),
    [
        (TYPED, {"x": "1,ann,2\n"}, 'Line 1 of ".*x", "1,ann,2", reads as a record'),
        (TYPED, {"x": "Sales\nRegion,Q,2024\n1,ann,2\n"}, "Line 2 .* reads as a record"),
        (TEXTS, {"xa": "name,city\n", "xb": "bo,Rome\n"}, 'xb", "bo,Rome", is not the header of ".*xa"'),
        (TYPED, {"xa": "id,name,net_sum\n", "xb": ",bo,n/a\n"}, "is not the header of"),
        (TYPED, {"x": "Number,,\n1,,\nx,bo,NA\n3,cy,4\n"}, 'Line 3 .* "x,bo,NA", may be a record'),
        (TYPED, {"xa": "No,Who,Total\n", "xb": "No,Who,2024\n"}, "has numbers, yet begins as the header of"),
        (TEXTS, {"x": "People\nWho,Where\n"}, "Line 2 .* below a title"),
        (TEXTS, {"xa": "name,city\n", "xb": "city,name\n"}, 'header of ".*xb" is "city,name"'),
        (TEXTS, {"xa": "Who,Where\n", "xb": "Where,Who\n"}, 'xb" is "Where,Who", and that of ".*xa"'),
    ],
)
def test_a_doubt_stops_the_run_and_names_the_file(pig, script, files, told):
    with pytest.raises(InvalidInput, match=told):
        pig(script, **files)


@pytest.mark.parametrize("script", [TYPED, TEXTS])
@pytest.mark.parametrize("delimiter", ";\t")
def test_records_with_another_delimiter_are_no_titles(pig, script, delimiter):
    assert len(pig(script, x="id;name;sum\n1;ann;2\n2;Lee, Al;3\n3;bo;4\n".replace(";", delimiter))) == 3
    assert "Is the delimiter" in pig.misfits[0][1]


def test_a_record_with_the_names_of_the_schema_makes_no_titles_of_those_above_it(pig):
    script = f"A = LOAD 'x' {CSV} AS (name, kind, note); DUMP A;"
    assert pig(script, x="Column,Type\nid,int\nname,kind\n") == ["(id,int,)", "(name,kind,)"]


def test_a_single_field_has_no_title(pig):
    assert pig(f"A = LOAD 'x' {CSV} AS (word); DUMP A;", x="Wort\na\nword\n") == ["(a)", "(word)"]


def test_a_second_header_is_not_told_to_use_the_option_that_is_given(pig):
    assert pig(TEXTS, x="name,city\nann,Oslo\nname,city\n") == ["(ann,Oslo)", "(name,city)"]
    assert pig.misfits == [(3, "this looks like a header, which is skipped only at the top")]
