-- Every bid, with the first three directories of its URL.
CREATE TABLE events (
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING>
);

SELECT e.bid.auction, e.bid.bidder, e.bid.price, e.bid.channel,
    SPLIT_INDEX(e.bid.url, '/', 3) AS directories_0,
    SPLIT_INDEX(e.bid.url, '/', 4) AS directories_1,
    SPLIT_INDEX(e.bid.url, '/', 5) AS directories_2
FROM events e
WHERE e.bid IS NOT NULL;
