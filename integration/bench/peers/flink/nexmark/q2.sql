-- The bids for one auction in 123.
CREATE TABLE events (
    bid ROW<auction BIGINT, price BIGINT>
);

SELECT e.bid.auction, e.bid.price
FROM events e
WHERE MOD(e.bid.auction, 123) = 0;
