//go:build !linux

package main

import "fmt"

func measureCluster(*session) error {
	fmt.Println("\ncluster: left out, since it needs Linux to pin workers to cores")
	return nil
}
