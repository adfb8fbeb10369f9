package drpc

import (
	"errors"
	"slices"
	"strings"

	"github.com/tine/tine/drpc/drpcpb"
)

// readCalls is all that the read token may call: gRPC methods by their full names, and HTTP routes as "METHOD ROUTE".
// It lists what is allowed, so that a call that is added later is refused until someone puts it here.
var readCalls = []string{
	drpcpb.DRPC_List_FullMethodName,
	drpcpb.DRPC_Call_FullMethodName,
	drpcpb.DRPC_Get_FullMethodName,
	drpcpb.DRPC_Scan_FullMethodName,
	drpcpb.DRPC_WatchQuery_FullMethodName,
	drpcpb.DRPC_WatchTable_FullMethodName,
	drpcpb.Lifecycle_Status_FullMethodName,

	"GET /drpc",
	"POST /drpc", // The body is the query's argument.
	"GET /tables",
	"GET /watch/drpc",
	"POST /watch/drpc",
	"GET /watch/tables",
	"GET /status",
	"GET /history",
	"GET /metrics",
}

// accessHeader is "read" in an HTTP reply to the read token, so that the dashboard can hide what would be refused.
const accessHeader = "Tine-Access"

func (c caller) onlyReads() bool { return slices.Contains(readCalls, c.call) }

// checkReadToken refuses settings under which the holder of the read token could do more than read.
func (a Access) checkReadToken() error {
	switch {
	case a.ReadToken == "":
		return nil
	case a.Token == "":
		return errors.New("a read token (TINE_READ_TOKEN) needs a full token (TINE_TOKEN) beside it, to guard what it may not do")
	case strings.Contains(a.ReadToken, a.Token) || strings.Contains(a.Token, a.ReadToken):
		return errors.New("the tokens (TINE_TOKEN and TINE_READ_TOKEN) must differ, and neither may contain the other")
	}
	return checkToken("read token", a.ReadToken)
}
