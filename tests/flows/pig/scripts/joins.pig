-- Null keys on both sides, in each kind of join.
Orders = LOAD 'orders.tsv' AS (name:chararray, item:chararray, count:int, price:double);
People = LOAD 'people.csv' USING CSVExcelStorage(',', 'YES_MULTILINE', 'UNIX', 'SKIP_INPUT_HEADER') AS (name, town);
People = FOREACH People GENERATE (name != '' ? name : null), town;
Again = People;
Three = JOIN Orders BY name, People BY name, Again BY name;
Everyone = JOIN Orders BY name FULL OUTER, People BY name;
Both = COGROUP Orders BY (name, 1), People BY (name, 1);
DUMP Three;
DUMP Everyone;
DUMP Both;
