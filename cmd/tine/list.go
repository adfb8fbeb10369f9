package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tine/tine/state"
)

type listCommand struct{ target }

func (c listCommand) Run(ctx context.Context) error {
	locations, err := c.locations()
	if err != nil {
		return err
	}
	for _, location := range locations {
		err = errors.Join(err, c.readAll(ctx, location, func(all []stored) error {
			for _, s := range all {
				s.print()
			}
			return nil
		}))
	}
	return err
}

func (s stored) print() {
	fmt.Printf("topology %s in %s, at txid %d\n", s.name, s.where, s.head.Commit.TxID)
	if s.catalog.Unfinished {
		fmt.Println("  a restore or a reset has not finished")
	}
	for _, name := range s.catalog.Names(state.Positions) {
		fmt.Printf("  source %s\n", name)
	}
	for _, name := range s.catalog.Names(state.Values) {
		fmt.Printf("  table %s: %s -> %s\n", name, s.catalog.Tables[name].Key, s.catalog.Tables[name].Value)
	}
	for _, name := range s.catalog.Names(state.Output) {
		fmt.Printf("  sink %s: last given txid %d\n", name, s.head.Marks[name].TxID)
	}
}
