-- The traffic of each channel on each day, and the minute of its last bid.
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, `time` BIGINT>
);

WITH bids AS (
    SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.channel, e.bid.`time`, e.bid.`time` / 86400000 AS day_number
    FROM events e WHERE e.bid IS NOT NULL)
SELECT channel AS key_channel, DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS key_day,
    DATE_FORMAT(TO_TIMESTAMP_LTZ(MAX(`time`), 3), 'HH:mm') AS last_minute,
    COUNT(*) AS traffic_bids_total,
    COUNT(*) FILTER (WHERE price < 10000) AS traffic_bids_low,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS traffic_bids_middle,
    COUNT(*) FILTER (WHERE price >= 1000000) AS traffic_bids_high,
    COUNT(DISTINCT bidder) AS traffic_bidders_total,
    COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS traffic_bidders_low,
    COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS traffic_bidders_middle,
    COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS traffic_bidders_high,
    COUNT(DISTINCT auction) AS traffic_auctions_total,
    COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS traffic_auctions_low,
    COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS traffic_auctions_middle,
    COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS traffic_auctions_high
FROM bids
GROUP BY channel, day_number;
