-- Each auction's 10 highest bids. Of equal bids the earlier ranks higher.
-- The place is left out of the rows, so that a new bid does not make Flink send all those below it again.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, `time` BIGINT, extra STRING>
);

WITH
    bids AS (
        SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.channel, e.bid.url, e.bid.`time`, e.bid.extra
        FROM events e WHERE e.bid IS NOT NULL),
    ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, `time`) AS place FROM bids)
SELECT auction, bidder, price, channel, url, `time`, extra
FROM ranked
WHERE place <= 10;
