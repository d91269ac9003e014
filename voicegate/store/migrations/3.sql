-- Format 2 put names into the uids of those from format 1, where no erasure could reach them.
UPDATE removed SET uid = printf('%.6f removed %s', time, name) WHERE uid IS NULL;
UPDATE members SET uid = nameless_uid(uid);
UPDATE removed SET uid = nameless_uid(uid);
UPDATE former_names SET uid = nameless_uid(uid);

-- A member becomes one record, and their voiceprints go by their uid. `format_2.py` supplies the functions.
CREATE TABLE new_members (
    uid TEXT PRIMARY KEY,
    -- The key of the name. It is NULL for someone who is not enrolled: removed, or with no voiceprint in this store.
    key TEXT UNIQUE,
    name TEXT NOT NULL,
    -- A `MemberRecord`, as JSON.
    record TEXT NOT NULL);
-- Each voiceprint names the model that made it. A calibration is stored only for a model that is not shipped.
CREATE TABLE models (name TEXT PRIMARY KEY, frontend TEXT NOT NULL, probe BLOB NOT NULL, calibration TEXT);
CREATE TABLE new_voiceprints (
    id INTEGER PRIMARY KEY, member TEXT NOT NULL REFERENCES new_members, digest TEXT NOT NULL,
    model TEXT NOT NULL REFERENCES models, speech_seconds REAL NOT NULL, arrays BLOB NOT NULL);
CREATE TABLE new_learnt (member TEXT NOT NULL UNIQUE REFERENCES new_members, arrays BLOB NOT NULL);

INSERT INTO new_members SELECT uid, key, name, member_record(json_object(
    'uid', uid, 'name', name, 'enabled', enabled, 'starts', starts, 'expires', expires, 'hours', hours, 'doors', doors,
    'consent', consent,
    'voiceprints', json((SELECT json_group_array(voiceprint_digest(arrays)) FROM voiceprints WHERE member = key)),
    'former_names', json((SELECT json_group_array(key) FROM former_names WHERE uid = members.uid)),
    -- The log shows which of a store and its backup has the newer voice. A rename has moved these entries along.
    'voice_changes', json((SELECT json_group_array(CAST(1000 * time AS INTEGER)) FROM audit
        WHERE door = '' AND kind = 'change' AND name = members.name AND time >= members.enrolled
        AND (what GLOB 'replaced*' OR what GLOB 'extended*' OR what GLOB 'enrolled for *')))
), enrolled, cleared) FROM members;
INSERT OR IGNORE INTO new_members SELECT uid, NULL, name, removal_record(
    uid, name, time, (SELECT json_group_array(key) FROM former_names WHERE uid = removed.uid)
) FROM removed ORDER BY time DESC;
INSERT INTO models SELECT model_name(frontend, arrays) AS name, frontend, model_probe(frontend, arrays), NULL
    FROM voiceprints GROUP BY name;
INSERT INTO new_voiceprints
    SELECT id, uid, ifnull(voiceprint_digest(arrays), ''), model_name(frontend, arrays), speech_seconds, arrays
    FROM voiceprints JOIN members ON member = key;
INSERT INTO new_learnt SELECT uid, arrays FROM learnt JOIN members ON member = key;
-- Its one row is a `NearMisses`, as JSON after a checksum.
CREATE TABLE near_misses (record BLOB NOT NULL);
INSERT INTO near_misses SELECT near_miss_record(arrays) FROM learnt WHERE member IS NULL LIMIT 1;

-- These explain a decision. `nearest` is a member's name.
ALTER TABLE audit ADD COLUMN nearest TEXT;
ALTER TABLE audit ADD COLUMN threshold REAL;
ALTER TABLE audit ADD COLUMN snr REAL;
ALTER TABLE audit ADD COLUMN speech_seconds REAL;

-- On a leader, how each follower may still have a member whom the owner has shut out or limited since.
CREATE TABLE unheard (
    door TEXT NOT NULL, member TEXT NOT NULL, record TEXT NOT NULL, since REAL NOT NULL,
    PRIMARY KEY (door, member, record)) WITHOUT ROWID;
-- Format 2 did not keep the earlier rules, so a door that has missed a change is taken to have none.
INSERT OR IGNORE INTO unheard SELECT doors.id, uid, json_object('uid', uid, 'enrolled', 0, 'name', json_array('')), time
    FROM doors JOIN (SELECT uid, changed AS time FROM members UNION SELECT uid, time FROM removed)
    WHERE state != 'revoked' AND time > synced;

DROP TABLE learnt;
DROP TABLE voiceprints;
DROP TABLE members;
DROP TABLE removed;
DROP TABLE former_names;
ALTER TABLE new_members RENAME TO members;
ALTER TABLE new_voiceprints RENAME TO voiceprints;
ALTER TABLE new_learnt RENAME TO learnt;
CREATE INDEX voiceprints_by_member ON voiceprints (member, digest, model);

-- The voiceprints of single answers, from which a member who is moving to another model gets their new one.
CREATE TABLE drafts (
    member TEXT NOT NULL REFERENCES members, model TEXT NOT NULL, speech_seconds REAL NOT NULL, arrays BLOB NOT NULL);

-- How each member has sounded at each gate's microphone, for the playback check. The door '' is the box's first gate.
CREATE TABLE live_spectra (
    member TEXT NOT NULL REFERENCES members, arrays BLOB NOT NULL, door TEXT NOT NULL, UNIQUE (member, door));

-- Pairs of members whose voices were found alike when the later one enrolled. Each pair has a row in either order.
CREATE TABLE look_alikes (member TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (member, other)) WITHOUT ROWID;

-- Each gate of a box counts its own failures.
ALTER TABLE lockouts RENAME TO old_lockouts;
CREATE TABLE lockouts (
    member TEXT NOT NULL, failures INTEGER NOT NULL, last_failure REAL NOT NULL, door TEXT NOT NULL,
    PRIMARY KEY (member, door));
INSERT INTO lockouts SELECT *, '' FROM old_lockouts;
DROP TABLE old_lockouts;

-- The public keys of revoked subscribers, so that no backup brings one back.
CREATE TABLE revoked_clients (public_key TEXT PRIMARY KEY) WITHOUT ROWID;
