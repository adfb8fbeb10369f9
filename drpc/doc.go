// Package drpc serves a topology's queries and tables over HTTP and gRPC, and is
// their client.
//
// [Listen] opens ports of its own, and [NewServer] returns handlers to mount on a
// service's servers. Both admit only this machine, unless [Access] says otherwise.
// [Dial], [NewQuery] and [NewTable] are the typed client.
//
// docs/queries.md describes the HTTP form, and drpcpb/drpc.proto the gRPC service.
package drpc
