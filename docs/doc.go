// Package docs holds the manual, and the test that keeps it true to the code.
package docs
