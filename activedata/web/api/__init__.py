"""The JSON API. To add routes, write a module with a `router` made by `routing.section`, and list it here."""

from activedata.web.api import buckets, events, lineage, metrics, probes, publishing, queries, subscriptions

ROUTERS = [each.router for each in (publishing, buckets, lineage, queries, events, subscriptions, metrics, probes)]
