import gzip

import pytest

from activedata import InvalidInput
from activedata.adapters.tables import LINE_LENGTH, columns, open_table

PLAIN = "tail,seats,dest\nN1,100,LAX\nN2,90,ORD\n"
ROWS = [("LAX", "N1"), ("ORD", "N2")]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


SAVED = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "semicolons": PLAIN.replace(",", ";").replace("100", "1,5"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "title": 'Flights, by "tail\nExported,2024-01-02\nsep=,\n,,\n' + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n\n,,\n  \n"),
    "spaces and case": ' Tail , Seats, "DEST"\n N1 , 100, "LAX"\nN2,90,ORD',
    "trailing delimiters": PLAIN.replace("LAX", "LAX,,"),
    "joined": "tail,seats,dest\nN1,100,LAX\n\ufefftail,seats,dest\nN2,90,ORD\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_alike_however_it_was_saved(saved, content):
    assert [cells for _, cells in columns(saved(content), ["dest", "tail"])] == ROWS
    with open_table(saved(content)) as table:
        assert [name.lower() for name in table.header] == ["tail", "seats", "dest"]


@pytest.mark.parametrize("date", ["Sat May {} 10:00:00 UTC 2031", "{} mai 2031", '"May {}, 2031"', "2031-W{}"])
@pytest.mark.parametrize("title", ["", "Host,web1\n"])
def test_a_row_with_its_date_in_words_is_no_header(saved, date, title):
    values = ["offline", "10G", "0", "12G", "13G", "0", "15G"]
    rows = [f"{date.format(day)},{value}\n" for day, value in enumerate(values, 8)]
    with open_table(saved("".join([title, "time,p99.9\n", *rows]))) as table:
        assert (table.header, [cell for _, [cell] in table.read([1])]) == (("time", "p99.9"), values)


@pytest.mark.parametrize(
    ("top", "header"), [("Device,TMP117\n", "Time,PT100"), ("", "time,p99.9"), ("time,p99.9\n", "time,p99.9")]
)
def test_a_name_with_digits_in_it_is_no_date(saved, top, header):
    with open_table(saved(f"{top}{header}\n2031-05-17,1\n")) as table:
        assert (",".join(table.header), [cell for _, [cell] in table.read([1])]) == (header, ["1"])


def test_a_row_has_the_number_of_the_line_where_it_begins(saved):
    path = saved('Title\n\na,b\n"two\nlines",1\n\nx,\n')
    assert list(columns(path, ["a", "b"])) == [(4, ("two\nlines", "1")), (7, ("x", ""))]


FAULTS = {
    "is empty": "\n,,\n",
    "has no header": "1,2\n3,4\n",
    'line 1: there is no column "dest". Did you mean "dests"': "tail,dests\nN1,LAX\n",
    'line 1: 2 columns are called "dest"': "tail,dest,dest\nN1,LAX,ORD\n",
    "line 4: the row has 2 cells, and the header has 3": PLAIN + "N3,4\n",
    "line 4: the row has 4 cells.*double quotes": PLAIN + "N3,4,5,SFO\n",
    "line 4: the row cannot be read.*stray quote": PLAIN + 'N3,"4,SFO\nN4,5,BOS\n',
    "line 4: it is longer than": PLAIN + "x" * (LINE_LENGTH + 1),
    "not UTF-8": PLAIN.encode("utf-16"),
    "cannot be read to its end": gzip.compress(PLAIN.encode())[:-12],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_with_its_line(saved, cause):
    with pytest.raises(InvalidInput, match=cause):
        list(columns(saved(FAULTS[cause]), ["tail", "dest"]))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match='absent.csv" cannot be read: No such file'):
        list(columns(tmp_path / "absent.csv", ["a"]))
