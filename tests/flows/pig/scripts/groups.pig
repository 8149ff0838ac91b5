-- Sums that depend on the order unless they are exact, with and without the groups themselves.
Orders = LOAD 'orders.tsv' AS (name:chararray, item:chararray, count, price:double);
ByName = GROUP Orders BY name;
Totals = FOREACH ByName GENERATE group, COUNT(Orders), SUM(Orders.price), AVG(Orders.count), MIN(Orders.item);
Narrow = FOREACH Orders GENERATE name, (float) count / 3 AS third;
Thirds = FOREACH (GROUP Narrow BY name) GENERATE group, SUM(Narrow.third), MAX(Narrow.third);
Best = FOREACH ByName {
    items = DISTINCT Orders.item;
    sorted = ORDER Orders BY count DESC;
    first = LIMIT sorted 1;
    GENERATE group, items, FLATTEN(first.item), SUM(Orders.price), MAX(Orders.price);
}
DUMP Totals;
DUMP Thirds;
DUMP Best;
