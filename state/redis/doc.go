// Package redis is a [state.Store] in Redis 7.0 or later: one server, Sentinel or Cluster. docs/stores.md says how to
// set the server up, and docs/stored-format.md has the keys.
//
// Redis may lose writes that it has acknowledged, and a client may send one twice. Neither does harm. Every write
// compares and sets the head in one script, so the store only ever goes back to an earlier whole state, and the
// topology reads its input again from there. A script reads at most 2,048 rows of each sorted set, and writes at most
// 8,192 rows, so it never holds the server for long.
//
// # URLs
//
//	One server  redis://USER:PASSWORD@HOST:6379/DB
//	With TLS    rediss://HOST:6380?tls_ca=ca.pem&tls_cert=c.pem&tls_key=k.pem
//	Sentinel    redis://HOST:26379?master_name=NAME&addr=HOST2:26379&password=PASSWORD
//	Cluster     redis://HOST:6379?addr=HOST2:6379
//
// [Open] lists the parameters. With Sentinel, a login before the @ is the Sentinel's. Any node of a Cluster will do:
// Tine learns the others at first contact, and addr only lets it start while that node is down.
//
// With TLS, each server's certificate is checked against the host that was dialled, which may be one that a Sentinel
// or the Cluster announces. If the servers announce IP addresses and share a certificate for one name, add
// tls_server_name=NAME.
//
// Percent-encode a password. Tine's messages leave it out. An ACL user needs ~tine:* +@all -@dangerous +info, even to
// dump or back up. Before Redis 7.2 it also needs +config|get.
//
// # Durability
//
// By default a write waits for the disk. For that the server needs appendonly yes, and either WAITAOF (from Redis 7.2
// on) with an appendfsync other than no, or an appendfsync always that CONFIG GET shows. Tine checks at the start and
// after each outage and failover. Commands that only read work on any server.
//
// With replicas=N a write waits for N replicas, which needs WAIT, and for the disk too if the server can confirm it.
// If there is no AOF, do not let a primary restart by itself: it comes back empty, and empties its replicas.
//
// With loss=ok a write does not wait for the disk, but still for replicas=N.
//
// # Groups and failovers
//
// Groups cannot go back in time together. So with more than one, the URL must have replicas=N or loss=ok wherever a
// failover is possible: behind Sentinel, on a primary that has a connected replica, and on a Cluster in which any
// primary has a replica, even one that is down. If a Cluster does not allow CLUSTER NODES, Tine sees only the
// connected replicas of the primaries that it writes to.
//
// One primary is no safer than several. Its replica may take over with a commit's rows but without the record that
// decides that commit. A worker that has yet to notice then folds those rows into its tables, which cannot be undone.
//
// Tine checks at the start, and after each outage or change of workers. So add replicas=1 when you add replicas: the
// topology is not protected until then, and stops at the next check.
//
// # Hosted Redis
//
// The tests run on Redis itself, with commands taken away as hosted services do, and on no such service. A service
// should work if INFO reports version 7.0 or later, it runs Lua scripts, its eviction policy can be other than
// allkeys, and it is durable as above. With WAITAOF or replicas=N, Tine does not need CONFIG. No script calls TIME.
//
//   - A server that allows neither WAITAOF nor CONFIG GET needs replicas=N or loss=ok. If you know that its
//     appendfsync is always, loss=ok loses nothing.
//   - One that has appendfsync no and hides it is refused after 4 s. A disk that is only slow is waited for.
//   - Amazon ElastiCache with nodes should work with replicas=N. ElastiCache Serverless has no WAIT, and needs
//     rediss:// and loss=ok.
//   - Redis Cloud, Azure Managed Redis and Google Memorystore should work if they meet the conditions above.
//
// # Reading tables with another client
//
// A table is the hash tine:{TOPOLOGY}:table:TABLE, in which strings and numbers are plain text. Only read it. A table
// whose size another client has changed is reported as damaged, and "tine state check" finds a value that no longer
// fits its type. No other change is noticed.
//
// A hash has only committed values, and gets them at the next fold: about a second later, or 20 s and more under a
// backlog that changes many keys. During a fold its rows are of two txids, so use a query to read several
// consistently. Use one too for sessions and long count windows, whose older parts are in tables of their own.
//
// With groups, each group has its own hash, and [Store.HashOf] names the one that has a row. From a shell, ask them
// all:
//
//	redis-cli --cluster-only-masters --cluster call HOST:6379 KEYS 'tine:{wordcount/*}:table:counts' |
//		grep -o 'tine:{[^*]*$' | xargs -I HASH redis-cli -c -h HOST HGET HASH the | grep .
package redis
