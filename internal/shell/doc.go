// Package shell writes the words of commands that messages tell people to run.
package shell
