package fileid

import (
	"crypto/sha256"
	"fmt"
	"os"
)

// Of returns the ID of the file at a path, or "" if there is none. It holds until the machine restarts.
func Of(path string) string {
	file, err := onMachine(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(machine()+"\n"+file)))
}

// machine prefers Linux's boot ID, which containers share with their host.
func machine() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return string(id)
	}
	name, _ := os.Hostname() // With no name, the file's own ID must do.
	return name
}
