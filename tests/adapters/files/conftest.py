"""A real folder, a real store, and a watcher between them."""

import contextlib
import threading

import pytest

from activedata.adapters.files import Folder, Locations, Watcher


class Scene:
    def __init__(self, service, root):
        self.service, self.ad, self.root = service, service.client, root
        self.locations = Locations(host="lab")
        root.mkdir()

    def write(self, name, content=b"data"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def watcher(self, ad=None, on_event=None, **settings):
        folder = Folder(self.root, **{"settle": 0.01, **settings})
        return Watcher(ad or self.ad, folder, locations=self.locations, on_event=on_event)

    def once(self, **settings):
        """A new watcher each time, as after downtime."""
        return self.watcher(**settings).once()

    @contextlib.contextmanager
    def running(self, ad=None, **settings):
        watcher = self.watcher(ad or self.service.connect(), **settings)
        thread = threading.Thread(target=watcher.run)
        thread.start()
        try:
            yield watcher
        finally:
            watcher.stop()
            thread.join()

    def ref(self, name):
        address = self.locations.resolve(self.root / name)
        return address.model, address.id

    def item(self, name):
        return self.ad.item(*self.ref(name))

    def places(self):
        """The places of each live file, by its path from the root."""
        items = [item for item in self.ad.find(live=True) if item.id.startswith("file:")]
        return {
            str(self.locations.path(item.id).relative_to(self.root)): "+".join(token.place for token in item.tokens)
            for item in items
        }

    def story(self, name):
        events = self.ad.follow(since=0, timeout=0)
        return [event.transition.partition(".")[2] for event in events if event.id == self.ref(name)[1]]

    def alarms(self):
        return [item.facts["message"] for item in self.ad.find("alarm", live=True)]


@pytest.fixture
def scene(service, tmp_path):
    return Scene(service, tmp_path / "landing")
