package redis_test

import (
	"fmt"
	"log"

	"github.com/tine/tine/state/redis"
)

// Open only checks the URL. The store connects when it is first used, as by trident.Start.
func ExampleOpen() {
	store, err := redis.Open("redis://:secret@localhost:6379?replicas=1")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.HashOf("wordcount", "counts", "the"))
	// Output: tine:{wordcount}:table:counts
}
