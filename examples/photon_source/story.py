"""A run at a photon source, from the detector to its owner.

    python examples/photon_source/story.py FOLDER

It needs rsync and the extra "notify". The rules in activedata.toml copy, catalogue, analyse and share. The one handler
here recovers from a fault that no single tool can see: rsync copied a blank frame faithfully, and only the analysis
finds it out.
"""

import http.server
import json
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import activedata
from activedata.handlers.datasets import members

FRAMES = 4


def acquire(run, exposure_ms, blank=None):
    """The detector."""
    Path("landing", run).mkdir(parents=True, exist_ok=True)
    for number in range(FRAMES):
        pixels = bytes(64 * 64) if number == blank else random.randbytes(64 * 64)
        Path("landing", run, f"frame-{number}.pgm").write_bytes(b"P5\n64 64\n255\n" + pixels)
    print(f"Acquired {run}: {FRAMES} frames of {exposure_ms} ms.")


def command(*words, check=True):
    done = subprocess.run(["activedata", *words], capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def withdraw_and_acquire_again(ad, event):
    [(_, name, version)] = ad.item(event.model, event.id, version=event.version).part_of
    run = ad.item("sweep", name)
    if run.version != version:
        return  # another faulty frame of the same run came first
    print(f"The analysis rejects {event.id}. Withdrawing {name} everywhere.")
    for frame in members(ad, name):
        for item in ad.lifecycle(frame.model, frame.id, version=frame.version).items:
            if item.model == "entry" and item.live:
                ad.publish("entry.retract", item.id)
    if run.live:
        ad.publish("sweep.withdraw", name, facts={"reason": event.facts["fault"]})
    Path("empty").mkdir(exist_ok=True)
    for place in ("cluster", "archive", "landing"):  # through the wrapper, which records it and spares a held file
        command("rsync", "-r", "--delete", "empty/", f"{place}/{name}/")
    acquire(name, run.facts["exposure_ms"])


class Inbox(http.server.BaseHTTPRequestHandler):
    """Stands for the owner's mail or chat."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"Message: {message['title']}. {message['message']}")
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("activedata.toml", "analyse.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    os.chdir(folder)
    for name in ("cluster", "archive", "shared"):
        os.mkdir(name)
    inbox = http.server.HTTPServer(("127.0.0.1", 0), Inbox)
    threading.Thread(target=inbox.serve_forever, daemon=True).start()
    os.environ["NOTIFY_URL"] = f"json://127.0.0.1:{inbox.server_port}"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["ACTIVEDATA_URL"] = str(Path("activedata.toml").resolve())

    command("register")
    command("run", "--once")
    with activedata.connect() as ad:
        ad.on("frame.reject", name="recover")(lambda event: withdraw_and_acquire_again(ad, event))
        acquire("run-7", 20, blank=2)
        while True:  # at a facility, `activedata watch` and `activedata run` simply keep running
            command("watch", "--once")
            command("run", "--once", check=False)  # its status is 1 when the analysis gives up on a frame
            if not ad.drain().handled:
                break
    print(command("dataset", "show", "run-7").splitlines()[0])
    print(command("release", "--dataset", "run-7", "--delete").splitlines()[-1])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
