package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// confirmFlag is the flag of a command that destroys data.
type confirmFlag struct {
	Yes bool `help:"Do not ask first." short:"y"`
}

// tell is ask, but says what will be lost under --yes too.
func (c confirmFlag) tell(warning string) error {
	if c.Yes {
		fmt.Fprintln(os.Stderr, warning)
	}
	return c.ask(warning)
}

// ask says what will be lost, and returns nil if the user agrees.
func (c confirmFlag) ask(warning string) error {
	if c.Yes {
		return nil
	}
	fmt.Fprintln(os.Stderr, warning)
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usageError{errors.New("there is no terminal to ask at: add --yes to go ahead")}
	}
	fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
