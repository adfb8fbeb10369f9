//go:build !linux

package main

import "fmt"

func measureCluster(*session) error {
	fmt.Println("\ncluster: left out, since it needs Linux to pin workers to cores")
	return nil
}

func measureGroups(*session) error {
	fmt.Println("\ngroups: left out, since it needs Linux to pin workers to cores and to count their bytes")
	return nil
}
