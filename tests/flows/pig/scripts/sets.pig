-- Ties in an order, a limit with no order, and a function that travels to the executors.
REGISTER 'words.py' USING streaming_python AS words;
Orders = LOAD 'orders.tsv' AS (name:chararray, item:chararray, count:int, price:double);
SPLIT Orders INTO Large IF count > 2, Small OTHERWISE;
Letters = FOREACH Large GENERATE name, FLATTEN(words.letters(item)), count;
Mixed = UNION ONSCHEMA Letters, Small;
Unique = DISTINCT Mixed;
Sorted = ORDER Unique BY count DESC, name;
Top = LIMIT Sorted 8;
Some = LIMIT Unique 3;
DUMP Top;
STORE Some INTO 'some' USING PigStorage('|');
