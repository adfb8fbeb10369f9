// Package inboxrow is the stored form of an inbox. Package inbox writes these rows, and package state
// reads them for backups and checks. It is pure.
package inboxrow
