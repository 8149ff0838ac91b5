-- Users who tend to visit good pages. In this folder: activedata flow run good_pages.pig
%default threshold 0.5
REGISTER 'browsing.py' USING streaming_python AS web;

Visits = LOAD 'data/visits.tsv' AS (user:chararray, url:chararray, time:long);
Pages = LOAD 'data/pages.tsv' AS (url:chararray, pagerank:double);

Canonical = FOREACH Visits GENERATE user, web.Canonicalize(url) AS url, time;
Ranked = JOIN Canonical BY url, Pages BY url;
ByUser = GROUP Ranked BY user;
Averages = FOREACH ByUser GENERATE group AS user, AVG(Ranked.pagerank) AS avgPR;
GoodUsers = FILTER Averages BY avgPR > $threshold;

DUMP GoodUsers;
