package batch

import "regexp"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$`)

// CheckName returns an [ErrInvalid] unless name is valid for a topology, table, source or sink. what says which,
// for the message. Valid names are safe in a path, a key, a URL and a command line.
func CheckName(what, name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return Errorf(ErrInvalid, "%q cannot name a %s: use up to 100 letters, digits and _ . -, and begin with a letter or digit", name, what)
}
