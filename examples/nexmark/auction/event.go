package auction

// Event has exactly one of its three members.
type Event struct {
	Person  *Person  `json:"person,omitempty"`
	Auction *Auction `json:"auction,omitempty"`
	Bid     *Bid     `json:"bid,omitempty"`
}

// Person is someone who has just joined, to sell or to bid.
type Person struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	Email      string `json:"email"`
	CreditCard string `json:"credit_card"`
	City       string `json:"city"`
	State      string `json:"state"`
	Time       int64  `json:"time"`
	Extra      string `json:"extra"`
}

// Auction is an item that is for sale from Time to Expires, both included. Its seller may not have joined yet.
type Auction struct {
	ID          int64  `json:"id"`
	Item        string `json:"item"`
	Description string `json:"description"`
	InitialBid  int64  `json:"initial_bid"`
	Reserve     int64  `json:"reserve"`
	Time        int64  `json:"time"`
	Expires     int64  `json:"expires"`
	Seller      int64  `json:"seller"`
	Category    int64  `json:"category"`
	Extra       string `json:"extra"`
}

// Bid is an offer for an auction, which may have expired or not have begun. Its bidder may not have joined yet.
type Bid struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Channel string `json:"channel"`
	URL     string `json:"url"`
	Time    int64  `json:"time"`
	Extra   string `json:"extra"`
}
