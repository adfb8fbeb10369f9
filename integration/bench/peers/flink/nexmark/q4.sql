-- The mean of the winning prices in each category, as a sum and a count. A bid may come at any time, so the join keeps all.
CREATE TABLE events (
    auction ROW<id BIGINT, category BIGINT, `time` BIGINT, expires BIGINT>,
    bid ROW<auction BIGINT, price BIGINT, `time` BIGINT>,
    -- Without a watermark, Flink moves each side's filter into a scan of its own, and reads the input twice.
    ts AS TO_TIMESTAMP_LTZ(COALESCE(auction.id, 0), 3),
    WATERMARK FOR ts AS ts
);

WITH
    auctions AS (SELECT e.auction.id, e.auction.category, e.auction.`time`, e.auction.expires FROM events e WHERE e.auction IS NOT NULL),
    bids AS (SELECT e.bid.auction, e.bid.price, e.bid.`time` FROM events e WHERE e.bid IS NOT NULL),
    sales AS (
        SELECT a.category, MAX(b.price) AS price
        FROM auctions a JOIN bids b ON a.id = b.auction AND a.`time` <= b.`time` AND b.`time` <= a.expires
        GROUP BY a.id, a.category)
SELECT category AS `key`, SUM(price) AS `sum`, COUNT(*) AS `count`
FROM sales
GROUP BY category;
