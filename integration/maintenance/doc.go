// Package maintenance tests erasures, migrations and re-drives, through the public API.
package maintenance
