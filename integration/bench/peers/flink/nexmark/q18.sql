-- Each bidder's latest bid for each auction. Of those of one millisecond it is the highest.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, `time` BIGINT, extra STRING>
);

WITH
    bids AS (
        SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.channel, e.bid.url, e.bid.`time`, e.bid.extra
        FROM events e WHERE e.bid IS NOT NULL),
    ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY `time` DESC, price DESC) AS place FROM bids)
SELECT auction, bidder, price, channel, url, `time`, extra
FROM ranked
WHERE place = 1;
