-- The prices that were bid for each auction on each day.
CREATE TABLE events (
    bid ROW<auction BIGINT, price BIGINT, `time` BIGINT>
);

WITH bids AS (
    SELECT e.bid.auction, e.bid.price, e.bid.`time` / 86400000 AS day_number
    FROM events e WHERE e.bid IS NOT NULL)
SELECT auction AS key_auction, DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS key_day,
    COUNT(*) AS bids_total,
    COUNT(*) FILTER (WHERE price < 10000) AS bids_low,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS bids_middle,
    COUNT(*) FILTER (WHERE price >= 1000000) AS bids_high,
    MIN(price) AS `min`, MAX(price) AS `max`, SUM(price) / COUNT(*) AS mean, SUM(price) AS `sum`
FROM bids
GROUP BY auction, day_number;
