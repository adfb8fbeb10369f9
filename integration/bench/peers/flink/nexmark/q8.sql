-- The people who joined and began an auction in the same 10 seconds. One aggregate finds them, with no join.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    person ROW<id BIGINT, name STRING, `time` BIGINT>,
    auction ROW<seller BIGINT, `time` BIGINT>,
    ts AS TO_TIMESTAMP_LTZ(COALESCE(person.`time`, auction.`time`, 0), 3),
    WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
);

WITH actions AS (
    SELECT COALESCE(e.person.id, e.auction.seller) AS id, e.person.name, e.auction.seller, ts
    FROM events e
    WHERE e.person IS NOT NULL OR e.auction IS NOT NULL)
SELECT id, MAX(name) AS name, window_start AS `start`
FROM TABLE(TUMBLE(TABLE actions, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end, id
HAVING COUNT(name) > 0 AND COUNT(seller) > 0;
