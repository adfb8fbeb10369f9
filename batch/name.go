package batch

import "regexp"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)

// CheckName says why a name cannot be that of a topology, table, source or sink.
// Names are safe in a path, a key, a URL and a command line.
func CheckName(what, name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return Errorf(ErrInvalid, "%q cannot name a %s: use up to 100 letters, digits and _ . -, and begin with a letter or digit", name, what)
}
