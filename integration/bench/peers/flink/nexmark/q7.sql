-- All the bids that share the highest price of each 10 seconds.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `time` BIGINT, extra STRING>,
    ts AS TO_TIMESTAMP_LTZ(COALESCE(bid.`time`, 0), 3),
    WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
);

WITH
    bids AS (SELECT e.bid.price, bid, ts FROM events e WHERE e.bid IS NOT NULL),
    highest AS (
        SELECT all_greatest(price, bid) AS best
        FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
        GROUP BY window_start, window_end)
SELECT b.auction, b.bidder, b.price, b.`time`, b.extra
FROM highest CROSS JOIN UNNEST(best) AS b (auction, bidder, price, `time`, extra);
