"""Functions for good_pages.pig and happy_endings.pig."""

import itertools
from urllib.parse import urlsplit

from activedata.flows import outputSchema

PAUSE = 30 * 60
"""Seconds without a visit after which a session is over."""


@outputSchema("url:chararray")
def Canonicalize(url):
    """One spelling for each page: no scheme, no query, no index.html, and www. before the host."""
    if url is None:
        return None
    parts = urlsplit(url if "//" in url else f"//{url}")
    path = parts.path.removesuffix("index.html").rstrip("/")
    return f"www.{parts.netloc.lower().removeprefix('www.')}{path}"


@outputSchema("sessions:{(user:chararray, visits:{(time:long, url:chararray, pagerank:double)})}")
def FindSessions(user, visits):
    timeline = sorted((int(time), url, float(pagerank)) for _, url, time, _, pagerank in visits)
    sessions = [timeline[:1]]
    for before, visit in itertools.pairwise(timeline):
        if visit[0] - before[0] > PAUSE:
            sessions.append([])
        sessions[-1].append(visit)
    return [(user, session) for session in sessions]


@outputSchema("happy:boolean")
def BestIsLast(user, visits):
    *earlier, last = (pagerank for _, _, pagerank in visits)
    return bool(earlier) and last > max(earlier)
