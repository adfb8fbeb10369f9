-- The traffic of each day. A day is a number until the end, which spares formatting each bid's time.
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `time` BIGINT>
);

WITH bids AS (
    SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.`time` / 86400000 AS day_number
    FROM events e WHERE e.bid IS NOT NULL)
SELECT DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS `key`,
    COUNT(*) AS bids_total,
    COUNT(*) FILTER (WHERE price < 10000) AS bids_low,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS bids_middle,
    COUNT(*) FILTER (WHERE price >= 1000000) AS bids_high,
    COUNT(DISTINCT bidder) AS bidders_total,
    COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS bidders_low,
    COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS bidders_middle,
    COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS bidders_high,
    COUNT(DISTINCT auction) AS auctions_total,
    COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS auctions_low,
    COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS auctions_middle,
    COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS auctions_high
FROM bids
GROUP BY day_number;
