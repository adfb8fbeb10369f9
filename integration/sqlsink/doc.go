// Package sqlsink tests connect/sqlsink against PostgreSQL, PgBouncer and MariaDB, with the tag interop.
package sqlsink
