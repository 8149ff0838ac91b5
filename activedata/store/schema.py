"""The tables of a SQLite store. docs/reference/store.md says what each is for."""

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"AcDa")

NEW_EDITION = (
    "UPDATE head SET edition = ?, moved_to = '', term = 0, copied_at = "
    "(SELECT coalesce(max(last), 0) FROM (SELECT max(last) AS last FROM log UNION SELECT saved FROM head) AS ends)"
)
"""Run on a copy, with a random name, so that it can be told from its original once the two have parted ways."""

TABLES = """
CREATE TABLE head (
    store TEXT NOT NULL,
    edition TEXT NOT NULL DEFAULT 'first',
    copied_at INTEGER NOT NULL DEFAULT 0,
    moved_to TEXT NOT NULL DEFAULT '',
    saved INTEGER NOT NULL DEFAULT 0,
    term INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0,
    catalog INTEGER NOT NULL DEFAULT 0,
    serial INTEGER NOT NULL DEFAULT 0,
    parked INTEGER NOT NULL DEFAULT 0,
    retention INTEGER,
    swept INTEGER NOT NULL DEFAULT 0,
    horizon INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE log (
    last INTEGER PRIMARY KEY, recorded INTEGER NOT NULL, size INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE TABLE models (
    name TEXT NOT NULL, revision INTEGER NOT NULL, after INTEGER NOT NULL, definition TEXT NOT NULL,
    PRIMARY KEY (name, revision)
);

CREATE TABLE versions (
    key INTEGER PRIMARY KEY, model TEXT NOT NULL, id TEXT NOT NULL, past INTEGER NOT NULL,
    places TEXT NOT NULL, cycle INTEGER NOT NULL, due INTEGER NOT NULL, state BLOB NOT NULL
);
CREATE UNIQUE INDEX versions_by_id ON versions (model, id, past);
CREATE INDEX versions_by_place ON versions (model, places);
CREATE INDEX versions_by_cycle ON versions (cycle, model, places) WHERE cycle > 0;
CREATE INDEX versions_by_due ON versions (due) WHERE due > 0;
CREATE TABLE tags (tag TEXT NOT NULL, key INTEGER NOT NULL, PRIMARY KEY (tag, key)) WITHOUT ROWID;

CREATE TABLE links (
    low INTEGER NOT NULL, high INTEGER NOT NULL, flow INTEGER NOT NULL, PRIMARY KEY (high, low)
) WITHOUT ROWID;
CREATE INDEX links_by_low ON links (low, high);
CREATE TABLE edges (
    key INTEGER NOT NULL, kind TEXT NOT NULL, model TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL,
    PRIMARY KEY (key, kind, model, id, version)
) WITHOUT ROWID;
CREATE TABLE referrers (
    model TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, kind TEXT NOT NULL, key INTEGER NOT NULL,
    PRIMARY KEY (model, id, version, kind, key)
) WITHOUT ROWID;
CREATE TABLE members (
    model TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, place TEXT NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (model, id, version, place)
) WITHOUT ROWID;
CREATE TABLE census (
    kind TEXT NOT NULL, bucket INTEGER NOT NULL, model TEXT NOT NULL, name TEXT NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (kind, bucket, model, name)
) WITHOUT ROWID;
CREATE TABLE refusals (seq INTEGER PRIMARY KEY, model TEXT NOT NULL);
CREATE TABLE keys (key BLOB PRIMARY KEY, fingerprint BLOB NOT NULL, seq INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE parked (
    key BLOB PRIMARY KEY, model TEXT NOT NULL, id TEXT NOT NULL, transition TEXT NOT NULL,
    happened INTEGER NOT NULL, turn INTEGER NOT NULL, expires INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX parked_by_item ON parked (model, id);
CREATE INDEX parked_by_transition ON parked (model, transition);
CREATE INDEX parked_by_expiry ON parked (expires);
CREATE TABLE claims (
    model TEXT NOT NULL, id TEXT NOT NULL, holder TEXT NOT NULL, token TEXT NOT NULL,
    fence INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (model, id)
);
CREATE TABLE senders (name TEXT PRIMARY KEY, last INTEGER NOT NULL, expires INTEGER NOT NULL, answers BLOB NOT NULL);
CREATE TABLE checkpoints (name TEXT PRIMARY KEY, value BLOB NOT NULL);

CREATE TABLE subscriptions (
    name TEXT PRIMARY KEY, serial INTEGER NOT NULL, filter BLOB NOT NULL,
    start INTEGER NOT NULL, position INTEGER NOT NULL, owner TEXT NOT NULL
);
CREATE TABLE leases (
    subscription TEXT NOT NULL, worker TEXT NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (subscription, worker)
) WITHOUT ROWID;
CREATE TABLE held (
    subscription TEXT NOT NULL, seq INTEGER NOT NULL, model TEXT NOT NULL, id TEXT NOT NULL,
    front INTEGER NOT NULL, due INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (subscription, seq)
) WITHOUT ROWID;
CREATE INDEX held_by_item ON held (subscription, model, id, seq);
CREATE INDEX held_in_front ON held (subscription, due, seq) WHERE front = 1;
CREATE TABLE dead_letters (
    subscription TEXT NOT NULL, seq INTEGER NOT NULL, attempts INTEGER NOT NULL, died INTEGER NOT NULL,
    error TEXT NOT NULL, trace TEXT NOT NULL,
    PRIMARY KEY (subscription, seq)
);
"""
