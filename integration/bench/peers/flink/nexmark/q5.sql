-- Every 2 seconds, all the auctions that share the most bids of the last 10.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    bid ROW<auction BIGINT, `time` BIGINT>,
    ts AS TO_TIMESTAMP_LTZ(COALESCE(bid.`time`, 0), 3),
    WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
);

WITH
    bids AS (SELECT e.bid.auction, ts FROM events e WHERE e.bid IS NOT NULL),
    counts AS (
        SELECT window_start, window_end, auction, COUNT(*) AS bids
        FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
        GROUP BY window_start, window_end, auction),
    hottest AS (
        SELECT window_start, window_end, all_greatest(bids, ROW(auction, bids)) AS best
        FROM counts
        GROUP BY window_start, window_end)
SELECT b.id, b.bids, window_start AS `start`, window_end AS `end`
FROM hottest CROSS JOIN UNNEST(best) AS b (id, bids);
