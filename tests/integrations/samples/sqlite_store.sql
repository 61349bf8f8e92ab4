-- The table that langgraph-checkpoint-sqlite 3.1.2 wrote for two puts, dumped.
BEGIN TRANSACTION;
CREATE TABLE store (
    prefix text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP, expires_at TIMESTAMP, ttl_minutes REAL,
    PRIMARY KEY (prefix, key)
);
INSERT INTO "store" VALUES('users.ana','diet',X'7B2274657874223A226E6F207065616E757473227D','2026-12-25 09:07:32','2026-12-25 09:07:32',NULL,NULL);
INSERT INTO "store" VALUES('users.ana','trip',X'7B2274657874223A22506F72746F227D','2026-12-25 09:07:32','2026-12-25 09:07:32','2122-01-18 14:27:32.743074+00:00',50000000.0);
CREATE INDEX store_prefix_idx ON store (prefix);
CREATE INDEX idx_store_expires_at ON store (expires_at)
WHERE expires_at IS NOT NULL;
COMMIT;
