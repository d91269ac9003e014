-- A member's uid outlives a rename. Derived like this, it is the same in a store and in its older backups.
ALTER TABLE members ADD COLUMN uid TEXT;
UPDATE members SET uid = printf('%.6f %s', enrolled, key);
CREATE UNIQUE INDEX members_by_uid ON members (uid);
ALTER TABLE members ADD COLUMN starts TEXT;
ALTER TABLE members ADD COLUMN hours TEXT NOT NULL DEFAULT '';
ALTER TABLE members ADD COLUMN consent TEXT;
-- A JSON list of door names, in which "" is this door. NULL is every door.
ALTER TABLE members ADD COLUMN doors TEXT;
-- When the rules last changed, when the owner last let the person back in, and when their lockout was last cleared.
ALTER TABLE members ADD COLUMN changed REAL NOT NULL DEFAULT 0;
ALTER TABLE members ADD COLUMN readmitted REAL NOT NULL DEFAULT 0;
ALTER TABLE members ADD COLUMN cleared REAL NOT NULL DEFAULT 0;
-- Random, and drawn anew whenever the member's voiceprints change.
ALTER TABLE members ADD COLUMN voice TEXT;
UPDATE members SET voice = hex(randomblob(8)), changed = enrolled;
CREATE INDEX voiceprints_by_member ON voiceprints (member);

-- Who must not come back through a restore or an import. Format 1 knew that only from its log.
CREATE TABLE removed (uid TEXT, name TEXT NOT NULL, time REAL NOT NULL, UNIQUE (name, time));
INSERT OR IGNORE INTO removed SELECT NULL, name, time FROM audit WHERE kind = 'change' AND what = 'removed';
CREATE TABLE former_names (uid TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (uid, key)) WITHOUT ROWID;

-- What this door has learnt: of one member, or with no member, of the door. It is not exported.
CREATE TABLE learnt (member TEXT UNIQUE REFERENCES members ON DELETE CASCADE ON UPDATE CASCADE, arrays BLOB NOT NULL);

-- A leader's followers, and how far the log of each has arrived.
CREATE TABLE doors (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, state TEXT NOT NULL, changed REAL NOT NULL,
    public_key BLOB, synced REAL, cursors TEXT NOT NULL DEFAULT '{}');
-- What a follower keeps for its leader, and cannot read.
CREATE TABLE notes (key BLOB PRIMARY KEY, stamp REAL NOT NULL, sealed BLOB NOT NULL) WITHOUT ROWID;

-- The door '' is this one.
ALTER TABLE audit RENAME TO old_audit;
CREATE TABLE audit (
    kind TEXT NOT NULL, serial INTEGER NOT NULL, time REAL NOT NULL, name TEXT, what TEXT NOT NULL,
    score REAL, live INTEGER, door TEXT NOT NULL DEFAULT '', actor TEXT,
    PRIMARY KEY (door, kind, serial)) WITHOUT ROWID;
INSERT INTO audit SELECT *, '', NULL FROM old_audit;
DROP TABLE old_audit;
CREATE INDEX audit_by_time ON audit (time);
INSERT INTO meta SELECT 'newest', ifnull(max(time), 0) FROM (SELECT time FROM audit UNION SELECT enrolled FROM members);
