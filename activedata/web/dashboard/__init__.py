"""The dashboard: pages that are rendered on the server, and keep themselves up to date.

`router` takes the `Client` from `app.state.ad` and the `Config` from `app.state.config`. Each module below adds its
pages to it with `site.page`, and its parts of an item's page with `item.section`.
"""

from activedata.web.dashboard import (  # noqa: F401
    alarms,
    datasets,
    debugger,
    events,
    explanations,
    item,
    lineage,
    listing,
    nets,
    notices,
    overview,
    profiles,
    search,
    stays,
    subscriptions,
    throughput,
    timeline,
)
from activedata.web.dashboard.site import missing, router

__all__ = ["missing", "router"]
