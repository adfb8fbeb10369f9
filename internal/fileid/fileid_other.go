//go:build !unix

package fileid

import "path/filepath"

// onMachine tells a file from the others of this machine.
func onMachine(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
