-- Browsing sessions that end on their best page. In this folder: activedata flow run happy_endings.pig
%default output 'happy_endings'
register 'browsing.py' using jython;

Visits = load 'data/visits.tsv' as (user, url, time);
Visits = foreach Visits generate user, Canonicalize(url), time;
Pages = load 'data/pages.tsv' as (url, pagerank);

VP = join Visits by url, Pages by url;
UserVisits = group VP by user;
Sessions = foreach UserVisits generate flatten(FindSessions(*));
HappyEndings = filter Sessions by BestIsLast(*);

store HappyEndings into '$output';
