-- The auctions of one category whose sellers live in one of three states.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    person ROW<id BIGINT, name STRING, city STRING, `state` STRING>,
    auction ROW<id BIGINT, seller BIGINT, category BIGINT>,
    -- Without a watermark, Flink moves each side's filter into a scan of its own, and reads the input twice.
    ts AS TO_TIMESTAMP_LTZ(COALESCE(auction.id, 0), 3),
    WATERMARK FOR ts AS ts
);

SELECT p.name, p.city, p.`state`, a.id AS auction
FROM (SELECT e.auction.id, e.auction.seller FROM events e WHERE e.auction.category = 10) a
JOIN (SELECT e.person.id, e.person.name, e.person.city, e.person.`state` FROM events e WHERE e.person.`state` IN ('OR', 'ID', 'CA')) p
    ON a.seller = p.id;
