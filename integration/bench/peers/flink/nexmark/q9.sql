-- Each auction with the highest bid that was made while it was open. Of equal bids the earlier wins.
SET 'table.exec.mini-batch.enabled' = 'false';
CREATE TABLE events (
    auction ROW<id BIGINT, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT,
        `time` BIGINT, expires BIGINT, seller BIGINT, category BIGINT, extra STRING>,
    bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, `time` BIGINT, extra STRING>,
    -- Without a watermark, Flink moves each side's filter into a scan of its own, and reads the input twice.
    ts AS TO_TIMESTAMP_LTZ(COALESCE(auction.id, 0), 3),
    WATERMARK FOR ts AS ts
);

WITH
    auctions AS (
        SELECT e.auction.id AS auction_id, e.auction.item AS auction_item, e.auction.description AS auction_description,
            e.auction.initial_bid AS auction_initial_bid, e.auction.reserve AS auction_reserve, e.auction.`time` AS auction_time,
            e.auction.expires AS auction_expires, e.auction.seller AS auction_seller, e.auction.category AS auction_category,
            e.auction.extra AS auction_extra
        FROM events e WHERE e.auction IS NOT NULL),
    bids AS (
        SELECT e.bid.auction AS bid_auction, e.bid.bidder AS bid_bidder, e.bid.price AS bid_price,
            e.bid.`time` AS bid_time, e.bid.extra AS bid_extra
        FROM events e WHERE e.bid IS NOT NULL),
    ranked AS (
        SELECT *, ROW_NUMBER() OVER (PARTITION BY auction_id ORDER BY bid_price DESC, bid_time) AS place
        FROM auctions JOIN bids ON auction_id = bid_auction AND auction_time <= bid_time AND bid_time <= auction_expires)
SELECT auction_id, auction_item, auction_description, auction_initial_bid, auction_reserve, auction_time, auction_expires,
    auction_seller, auction_category, auction_extra, bid_auction, bid_bidder, bid_price, bid_time, bid_extra
FROM ranked
WHERE place = 1;
