// Package drpc serves a topology's queries and tables over HTTP and gRPC, and is their client. Its name is that of
// Storm's distributed RPC. A program that uses app.Main has the servers already.
//
// docs/queries.md describes the HTTP form and the access rules, and drpcpb/drpc.proto the gRPC service.
//
// # The client
//
// [Dial] connects to a topology's gRPC port. [NewQuery] and [NewTable] give typed access to its queries and tables. A
// [Client] can also pause the topology, erase keys and re-drive dead letters.
//
// # Servers in your own service
//
// [Listen] binds the two ports that app.Main does. Then call [Ports.Open], and [Ports.Serve] once the topology has
// started. [NewServer] returns handlers to mount on servers of your own.
// Both admit only this machine, unless [Access] says otherwise. If your own middleware checks callers, set its
// Insecure and Hosts.
//
// On your own servers, time limits for headers, and gRPC's health check and reflection, are up to you. A ServeMux
// tidies // and .. in a path, so clients must percent-encode the slashes of an argument. With Listen, /metrics is a
// 404 until you add the collector of package trident/metrics. Start the topology with [Ports.StartLogger], so that
// callers are told why a start is failing.
//
// # Limits
//
//   - A request has at most 1 MiB and 10,000 keys, and its body must arrive within 10 s. Its deadline is 30 s by
//     default, and at most 10 min.
//   - A query's list has at most 64 MiB, and a million rows from one task. A page ends at about 1 MiB.
//   - A server takes 256 requests and 1,024 subscribers at once, and each port 2,048 connections. It holds at most
//     256 MiB of gRPC replies that clients have yet to take. An HTTP client that takes nothing of a reply for 10 s is
//     disconnected.
//   - A watched query sends at most 100 results a second. An HTTP watch sends a comment line every 15 s. A subscriber
//     to a table may be 64 MiB behind.
//   - Reads and subscriptions of over 4 KiB share a budget of 64 MiB, in which each counts as twice its size.
//   - Posts to inboxes share a budget of 128 MiB. Each counts as twice its unpacked body, and up to 2 MiB for the
//     events of one write. A body of unknown size counts as 16 MiB until it has been read. When the budget is used
//     up, HTTP waits for up to 10 s, and gRPC answers busy at once.
//
// The budgets do not count HTTP headers, or a gRPC message that is still arriving. Go's collector lets the heap grow
// to twice what is held, unless GOMEMLIMIT is set.
//
// # Browsers
//
// A request that a browser marks as from another origin is refused, and no such page can read a reply. So that no
// page can pose as this server by DNS rebinding, a request with no credentials must name it as localhost, by an IP
// address, or by one of the Hosts of Access. An HTTP reply to the read token has the header Tine-Access: read, which
// a proxy must pass on for the dashboard.
package drpc
