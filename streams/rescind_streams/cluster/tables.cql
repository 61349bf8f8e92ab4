-- Rescind's tables. `rescind cluster setup` runs these in the keyspace RESCIND_NAMESPACE.
--
-- A record's public id is `<prefix>-<id>`. A bucket is an id, or a seq, divided by 1,000 and
-- rounded down. No table holds anything that a user typed, except sealed.

-- Primary data: back these up. ---------------------------------------------------------------

-- One row: what was fixed at set-up, and which master key and which views are current.
CREATE TABLE IF NOT EXISTS deployment (
    name text PRIMARY KEY,
    partitions int,
    log_id text,
    generation uuid,
    master_epoch bigint,
    masters frozen<list<blob>>
);

-- The vault: the key of each row, wrapped by a master key. `nonce` names the entry that brought
-- the key, because rivals for one place in the log give out the same ids. A deletion beats a
-- late or restored write only while Cassandra keeps it, so set-up has it kept for twenty years.
-- A webhook's secret is kept here too, under the space `secret/<id>`.
CREATE TABLE IF NOT EXISTS keys (
    space text, bucket bigint, id bigint, nonce blob,
    wrapped blob,
    PRIMARY KEY ((space, bucket), id, nonce)
) WITH compression = {'enabled': false};

-- Small values on named shelves: the names of spaces, deletions, tokens and subscribers' claims.
CREATE TABLE IF NOT EXISTS registry (
    shelf text, name text,
    value blob,
    PRIMARY KEY (shelf, name)
);

-- How far each group of the SDK's subscribers has read.
CREATE TABLE IF NOT EXISTS bookmarks (
    space text, topic text, name text,
    seq bigint, place int,
    PRIMARY KEY (space, topic, name)
);

-- Everything before this offset of the log has been published. Losing it causes only repeats.
CREATE TABLE IF NOT EXISTS published (
    partition int PRIMARY KEY,
    offset bigint
);

-- Views for people and reports. ---------------------------------------------------------------

-- Every record but actions. `session` and `slot` are ids, 0 for none; `reason` is '' for none.
CREATE TABLE IF NOT EXISTS beliefs (
    space text, bucket bigint, id bigint,
    kind text, state text, reason text, agent text, source text, authority double,
    session bigint, slot bigint, parents frozen<list<bigint>>,
    disputed boolean, tainted boolean, erased boolean, created timestamp,
    PRIMARY KEY ((space, bucket), id)
);

-- What came from each record. `edge` is 'parent' or 'exposure'. The bucket is the parent's.
CREATE TABLE IF NOT EXISTS lineage (
    space text, bucket bigint, parent bigint, child bigint, edge text,
    PRIMARY KEY ((space, bucket), parent, child, edge)
);

-- Tool calls. `repair` is 'irreversible' or 'owed' if the grounds were taken back, or else ''.
CREATE TABLE IF NOT EXISTS actions (
    space text, bucket bigint, id bigint,
    tool text, effect text, outcome text, repair text, acknowledged boolean, agent text,
    session bigint, basis frozen<list<bigint>>, erased boolean, created timestamp,
    PRIMARY KEY ((space, bucket), id)
);

-- The actions that a repair listed, by the day (UTC) on which it did. `actions` has their state now.
CREATE TABLE IF NOT EXISTS ungrounded_actions (
    day date, space text, id bigint, cascade bigint,
    repair text, time timestamp,
    PRIMARY KEY (day, space, id, cascade)
);

-- `tainted_by` is the repair that reached the session, or 0. `rebuild` is its latest, or 0.
CREATE TABLE IF NOT EXISTS sessions (
    space text, bucket bigint, id bigint,
    agent text, tainted_by bigint, rebuild bigint, erased boolean, created timestamp,
    PRIMARY KEY ((space, bucket), id)
);

-- Views that a space is loaded from. ----------------------------------------------------------

-- A space's tables, as the changes that each batch of entries made. `pages.py` has the layout.
CREATE TABLE IF NOT EXISTS pages (
    space text, shard bigint, kind int, key bigint, block bigint, seq bigint, digest blob,
    data blob,
    PRIMARY KEY ((space, shard), kind, key, block, seq, digest)
);

-- Sealed pieces of the search index, each named by its first record. Any may be lost.
CREATE TABLE IF NOT EXISTS segments (
    space text, first bigint,
    data blob,
    PRIMARY KEY ((space, first))
);

-- Where each entry that counts lies in its partition of the log.
CREATE TABLE IF NOT EXISTS offsets (
    space text, bucket bigint, seq bigint,
    offset bigint, nonce blob,
    PRIMARY KEY ((space, bucket), seq)
);

-- The views hold at least this much of a space.
CREATE TABLE IF NOT EXISTS checkpoints (
    generation uuid, partition int, space text,
    seq bigint, checkpoint blob,
    PRIMARY KEY ((generation, partition), space)
);

-- The checkpoints cover everything before this offset of the log.
CREATE TABLE IF NOT EXISTS progress (
    generation uuid, partition int,
    offset bigint,
    PRIMARY KEY (generation, partition)
);
