-- A member's uid outlives a rename. Derived like this, it is the same in a store and in its older backups.
ALTER TABLE members ADD COLUMN uid TEXT;
UPDATE members SET uid = printf('%.6f %s', enrolled, key);
CREATE UNIQUE INDEX members_by_uid ON members (uid);
ALTER TABLE members ADD COLUMN starts TEXT;
ALTER TABLE members ADD COLUMN hours TEXT NOT NULL DEFAULT '';
ALTER TABLE members ADD COLUMN consent TEXT;
CREATE INDEX voiceprints_by_member ON voiceprints (member);

-- Who must not come back through a restore or an import. Format 1 knew that only from its log.
CREATE TABLE removed (uid TEXT, name TEXT NOT NULL, time REAL NOT NULL, UNIQUE (name, time));
INSERT OR IGNORE INTO removed SELECT NULL, name, time FROM audit WHERE kind = 'change' AND what = 'removed';

-- What this door has learnt: of one member, or with no member, of the door. It is not exported.
CREATE TABLE learnt (member TEXT UNIQUE REFERENCES members ON DELETE CASCADE ON UPDATE CASCADE, arrays BLOB NOT NULL);

ALTER TABLE audit ADD COLUMN door TEXT;
ALTER TABLE audit ADD COLUMN actor TEXT;
CREATE INDEX audit_by_time ON audit (time);
INSERT INTO meta SELECT 'newest', ifnull(max(time), 0) FROM (SELECT time FROM audit UNION SELECT enrolled FROM members);
