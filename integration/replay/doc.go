// Package replay tests reading an inbox again: after a restore, and from a second topology. It runs the real tine command.
package replay
