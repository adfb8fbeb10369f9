-- How many bids a bidder made before each pause of 10 seconds.
-- Flink joins bids that are exactly a gap apart, and Tine does not, so the gap here is a millisecond shorter.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    bid ROW<bidder BIGINT, `time` BIGINT>,
    ts AS TO_TIMESTAMP_LTZ(COALESCE(bid.`time`, 0), 3),
    WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
);

WITH bids AS (SELECT e.bid.bidder, ts FROM events e WHERE e.bid IS NOT NULL)
SELECT bidder AS id, COUNT(*) AS bids, SESSION_START(ts, INTERVAL '9.999' SECOND) AS `start`,
    SESSION_END(ts, INTERVAL '9.999' SECOND) + INTERVAL '0.001' SECOND AS `end`
FROM bids
GROUP BY bidder, SESSION(ts, INTERVAL '9.999' SECOND);
