-- Every bid.
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `time` BIGINT, extra STRING>
);

SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.`time`, e.bid.extra
FROM events e
WHERE e.bid IS NOT NULL;
