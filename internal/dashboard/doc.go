// Package dashboard is the web page that shows a running topology. Its files hold no data:
// the page asks the query server for all that it shows, under that server's access rules.
//
// The files in site are served as they are written, and main.js is where to start reading.
// To check their types, run `npx -p typescript tsc` in this directory.
// The tests that open the page in a browser are in integration/dashboard.
package dashboard
