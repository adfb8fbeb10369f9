// Package dashboard tests the page of internal/dashboard in headless Chromium, with the tag interop.
package dashboard
