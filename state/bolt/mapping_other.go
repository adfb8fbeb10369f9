//go:build !linux

package bolt

import (
	"os"

	"go.etcd.io/bbolt"
)

func unmap(*bbolt.Tx) {}

func unlock(*os.File) {}
